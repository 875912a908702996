import fc from "fast-check";
import { expect, test } from "vitest";
import { parseArray } from "./array.js";

test("ranges, steps and lists mix", () => {
  expect(parseArray("0-2, 7,10-25:10%4")).toEqual({ indexes: [0, 1, 2, 7, 10, 20], maxRunning: 4 });
  expect(parseArray("5")).toEqual({ indexes: [5], maxRunning: 0 });
});

test("a range has each of its indexes once", () => {
  fc.assert(
    fc.property(fc.nat(1e6), fc.nat(300), fc.integer({ min: 1, max: 9 }), (first, steps, step) => {
      const { indexes } = parseArray(`${first}-${first + steps * step}:${step}`);
      expect(indexes).toEqual(Array.from({ length: steps + 1 }, (_, index) => first + index * step));
    }),
  );
});

test.each([
  ["", /such as/],
  ["1-", /such as/],
  ["1%2%3", /such as/],
  ["0-9%0", /at least 1/],
  ["0-9:0", /upwards/],
  ["0-5,5", /5 is given twice/],
  ["0-999999999", /at most 10000/],
])("%j is refused", (text, cause) => expect(() => parseArray(text)).toThrow(cause));
