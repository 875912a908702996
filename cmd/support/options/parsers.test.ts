import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { durationText } from "../../../infra/support/time.js";
import { collectPairs, parseCount, parseDuration, parseMemory, parseNumber } from "./parsers.js";

describe("durations", () => {
  test.each([
    ["250ms", 250],
    ["90s", 90_000],
    ["1h30m", 5_400_000],
    ["1y", 31_536_000_000],
    ["1.5d", 129_600_000],
  ])("%s", (text, ms) => expect(parseDuration(text)).toBe(ms));

  test.each(["", "30", "1h30", "01:00:00", "-5s", "0s", "5 s", "1M", "999999d"])("refuses %j", (text) => {
    expect(() => parseDuration(text)).toThrow(/duration/);
  });

  test("what a listing prints reads back, less only its smallest units", () => {
    fc.assert(
      fc.property(fc.integer({ min: 100, max: 2 ** 40 }), (ms) => {
        const back = parseDuration(durationText(ms));
        expect(back).toBeLessThanOrEqual(ms);
        expect(back).toBeGreaterThanOrEqual(ms * 0.9 - 100);
      }),
    );
  });
});

test("memory needs a unit that means bytes", () => {
  expect(["512Mi", "1.5Gi", "2G"].map(parseMemory)).toEqual(["512Mi", "1.5Gi", "2G"]);
  for (const text of ["512", "512m", "4GB", "4g", "Gi", "1e9"])
    expect(() => parseMemory(text)).toThrow(/unit/);
  expect(() => parseMemory("-1Gi")).toThrow(/negative/);
});

test("numbers are decimal and whole where they must be", () => {
  expect([parseCount("08"), parseNumber("-1.5e2")]).toEqual([8, -150]);
  for (const text of ["", "1.5", "-1", "0x10", "4294967296"]) expect(() => parseCount(text)).toThrow();
  for (const text of ["", " ", "0x10", "Infinity", "1e999", "1,5"]) expect(() => parseNumber(text)).toThrow();
});

test("a pair is split at its first equals sign, whatever its key and value", () => {
  const key = fc.oneof(fc.constant("__proto__"), fc.stringMatching(/^[^=]+$/));
  fc.assert(
    fc.property(key, fc.string(), (name, value) => {
      expect(Object.entries(collectPairs(`${name}=${value}`))).toEqual([[name, value]]);
    }),
  );
  expect(() => collectPairs("=x")).toThrow(/KEY=VALUE/);
});
