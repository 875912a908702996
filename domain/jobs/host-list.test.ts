import fc from "fast-check";
import { expect, test } from "vitest";
import { compareHosts, expandHosts, foldHosts } from "./host-list.js";

const host = fc
  .tuple(fc.constantFrom("n", "gpu-", "r1n", "login", "10.0.0."), fc.nat(12), fc.nat(3))
  .map(([stem, number, width]) => (stem === "login" ? stem : stem + String(number).padStart(width, "0")));

test("a folded list expands to the same hosts in the same order", () => {
  const hosts = fc.array(host, { maxLength: 40 });
  fc.assert(
    fc.property(hosts, fc.boolean(), (names, sorts) => {
      if (sorts) names.sort(compareHosts);
      expect(expandHosts(foldHosts(names))).toEqual(names);
    }),
  );
});

test("any text expands to bare names, or is refused", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(..."n019[],- ") }), (text) => {
      let names: string[];
      try {
        names = expandHosts(text);
      } catch (error) {
        return void expect(String(error)).toContain("is not a list of hosts");
      }
      for (const name of names) expect(name).toMatch(/^[n019-]+$/);
    }),
  );
});

test("ranges keep their zeros, multiply, and are bounded", () => {
  expect(foldHosts(["gpu08", "gpu09", "gpu10", "gpu12", "login"])).toBe("gpu[08-10,12],login");
  expect(expandHosts("r[1-2]n[9-10].lab")).toEqual(["r1n9.lab", "r1n10.lab", "r2n9.lab", "r2n10.lab"]);
  expect(() => expandHosts("n[1-999999999]")).toThrow("more than 65536");
  expect(() => expandHosts("a[1-999]b[1-999]")).toThrow("more than 65536");
});
