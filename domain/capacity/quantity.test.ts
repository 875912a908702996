import fc from "fast-check";
import { expect, test } from "vitest";
import { formatQuantity, fromMillis, parseQuantity, toMillis } from "./quantity.js";

const NANO = 10n ** 9n;
const UNITS = {
  n: 1n,
  u: 1000n,
  m: 10n ** 6n,
  "": NANO,
  k: NANO * 10n ** 3n,
  M: NANO * 10n ** 6n,
  G: NANO * 10n ** 9n,
  T: NANO * 10n ** 12n,
  P: NANO * 10n ** 15n,
  E: NANO * 10n ** 18n,
  Ki: NANO << 10n,
  Mi: NANO << 20n,
  Gi: NANO << 30n,
  Ti: NANO << 40n,
  Pi: NANO << 50n,
  Ei: NANO << 60n,
  e3: NANO * 1000n,
  "E+2": NANO * 100n,
  "e-3": 10n ** 6n,
};
const MAX = (2n ** 63n - 1n) * NANO;

test.each([
  ["1.5", "1500m"],
  ["0.25Gi", "256Mi"],
  ["1.5Gi", "1536Mi"],
  ["1000m", "1"],
  ["1e3", "1e3"],
  ["1E3", "1e3"],
  ["12e2", "1200"],
  ["1000", "1k"],
  ["1E", "1E"],
  ["1024Mi", "1Gi"],
  ["0.5Ki", "512"],
  ["+.5", "500m"],
  ["5.", "5"],
  ["-1.5", "-1500m"],
  ["0Gi", "0"],
  ["0.1n", "1n"],
  ["9007199254740993", "9007199254740993"],
  ["9223372036854775807", "9223372036854775807"],
])("%s is written back as %s", (text, canonical) => {
  expect(formatQuantity(parseQuantity(text))).toBe(canonical);
});

test.each([
  "",
  ".",
  "Mi",
  "64MB",
  "1K",
  "1ki",
  "1 Gi",
  " 1",
  "1,5",
  "1e",
  "1e3m",
  "0x10",
  "1e999",
  "8Ei",
  "١",
  "1\n",
])("%j is not a quantity", (text) => {
  expect(parseQuantity(text)).toBeUndefined();
});

const spelling = fc.record({
  whole: fc.bigInt(0n, 10n ** 7n),
  fraction: fc.stringMatching(/^\d{0,12}$/),
  unit: fc.constantFrom(...Object.keys(UNITS)),
});

test("every spelling is exact, and what is finer than a billionth rounds up", () => {
  fc.assert(
    fc.property(spelling, ({ whole, fraction, unit }) => {
      const scale = 10n ** BigInt(fraction.length);
      const exact = (BigInt(`${whole}${fraction}`) * UNITS[unit] + scale - 1n) / scale;
      expect(parseQuantity(`${whole}.${fraction}${unit}`)?.nanos).toBe(exact > MAX ? undefined : exact);
    }),
    { numRuns: 2000 },
  );
});

test("the canonical form keeps the value and has no fraction", () => {
  const quantity = fc.record({
    nanos: fc
      .tuple(fc.bigInt(-9999n, 9999n), fc.constantFrom(...Object.values(UNITS)))
      .map(([count, unit]) => count * unit)
      .filter((nanos) => nanos <= MAX && nanos >= -MAX),
    notation: fc.constantFrom("binary", "decimal", "exponent"),
  });
  fc.assert(
    fc.property(quantity, (given) => {
      const read = parseQuantity(formatQuantity(given));
      expect(read?.nanos).toBe(given.nanos);
      expect(formatQuantity(given)).not.toContain(".");
    }),
    { numRuns: 2000 },
  );
});

test("thousandths round up, so that a request is never counted short", () => {
  expect(["1n", "1m", "1001u", "-1n"].map((text) => toMillis(parseQuantity(text)))).toEqual([
    1n,
    1n,
    2n,
    -1n,
  ]);
  expect(toMillis(fromMillis(1500n, "binary"))).toBe(1500n);
});
