import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stampLines } from "./log-lines.js";

const [start, end] = ["12:00:00.999", "13:00:00"].map((time) =>
  timestampFromDate(new Date(`2026-01-31T${time}Z`)),
);
const stamp = (text, wanted = {}) => stampLines(text, start, end, { sinceTime: "", tailLines: 0, ...wanted });
const texts = (text, wanted) => stamp(text, wanted).map(({ line }) => line);

test("a line's stamp resumes at that line", () => {
  fc.assert(
    fc.property(fc.array(fc.stringMatching(/^[a-z ]*$/), { minLength: 1 }), (lines) => {
      const text = `${lines.join("\n")}\n`;
      const all = stamp(text);
      expect(all.map(({ line }) => line)).toEqual(lines);
      for (const [index, { timestamp }] of all.entries()) {
        expect(stamp(text, { sinceTime: timestamp })).toEqual(all.slice(index));
      }
    }),
  );
});

test("another time gives every line, or none once the run has ended", () => {
  expect(texts("a\r\nb", { sinceTime: "2026-01-31T12:30:00Z" })).toEqual(["a", "b"]);
  expect(texts("a\nb", { sinceTime: "2026-01-31T14:00:01+01:00" })).toEqual([]);
  expect(texts("a\nb\nc\n", { tailLines: 2 })).toEqual(["b", "c"]);
  expect(() => stamp("a", { sinceTime: "yesterday" })).toThrow('sinceTime: "yesterday" is not a time');
});

test("a reply stays under 2 MB", () => {
  expect(stamp(`${"x".repeat(9_960)}\n`.repeat(1_000))).toHaveLength(200);
});
