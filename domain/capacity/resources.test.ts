import fc from "fast-check";
import { expect, test } from "vitest";
import { add, fitsIn, formatResources, parseResources, subtract } from "./resources.js";

const resources = fc
  .dictionary(fc.constantFrom("cpu", "memory", "nvidia.com/gpu", "constructor"), fc.bigInt(1n, 2n ** 60n))
  .map((amounts) => new Map(Object.entries(amounts)));

test("amounts are thousandths, and a zero is left out", () => {
  expect(parseResources({ cpu: "1.5", memory: "1Ki", "nvidia.com/gpu": "0" }, "requests")).toEqual(
    new Map([
      ["cpu", 1500n],
      ["memory", 1_024_000n],
    ]),
  );
});

test.each([
  [{ memory: "64MB" }, 'requests.memory: "64MB" is not a quantity'],
  [{ cpu: "-1" }, 'requests.cpu: "-1" is negative'],
  [{ "a b": "1" }, 'requests: "a b" is not a resource name'],
])("%j is refused", (quantities, message) => {
  expect(() => parseResources(quantities, "requests")).toThrow(message);
});

test("memory takes the shorter spelling, and CPUs are never binary", () => {
  const given = { cpu: "1Ki", memory: "268435456", "ephemeral-storage": "100000000" };
  expect(formatResources(parseResources(given, ""))).toEqual({
    cpu: "1024",
    memory: "256Mi",
    "ephemeral-storage": "100M",
  });
});

test("formatting loses nothing", () => {
  fc.assert(
    fc.property(resources, (given) => {
      expect(parseResources(formatResources(given), "")).toEqual(given);
    }),
  );
});

test("a sum holds each of its parts, fits in neither, and gives one back when the other leaves", () => {
  fc.assert(
    fc.property(resources, resources, (one, other) => {
      const sum = new Map(one);
      add(sum, other);
      expect([fitsIn(one, sum), fitsIn(other, sum), fitsIn(sum, one)]).toEqual([
        true,
        true,
        other.size === 0,
      ]);
      subtract(sum, other);
      expect(sum).toEqual(one);
    }),
  );
});
