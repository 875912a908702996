import fc from "fast-check";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { timeOf } from "./times.js";

beforeAll(() => void vi.stubEnv("TZ", "Europe/Berlin"));
afterAll(() => void vi.unstubAllEnvs());

// The day on which Berlin's clocks go forward.
const NOW = Date.parse("2026-03-29T10:00:00+02:00");

test.each([
  ["now", "2026-03-29T08:00:00Z"],
  ["2h ago", "2026-03-29T06:00:00Z"],
  ["2h", "2026-03-29T06:00:00Z"],
  [" 1 Hour 30 mins  AGO ", "2026-03-29T06:30:00Z"],
  ["1h 30m ago", "2026-03-29T06:30:00Z"],
  ["1.5 days ago", "2026-03-27T20:00:00Z"],
  ["1 week ago", "2026-03-22T08:00:00Z"],
  ["2026-03-01 03:12", "2026-03-01T02:12:00Z"],
  ["2026-07-01 3:12:05", "2026-07-01T01:12:05Z"],
  ["2026-03-01", "2026-02-28T23:00:00Z"],
  ["2026-03", "2026-02-28T23:00:00Z"],
  ["2026-03-01T03:12:00Z", "2026-03-01T03:12:00Z"],
  ["2026-03-01t03:12:00.123456789-05:30", "2026-03-01T08:42:00.123Z"],
  ["2026-03-01 03:12 UTC", "2026-03-01T03:12:00Z"],
  ["2026-03-01 03:12:00 +0100", "2026-03-01T02:12:00Z"],
  ["03:12", "2026-03-29T01:12:00Z"],
  ["23:00", "2026-03-28T22:00:00Z"],
  ["07:00Z", "2026-03-29T07:00:00Z"],
  ["today", "2026-03-28T23:00:00Z"],
  ["yesterday 18:00", "2026-03-28T17:00:00Z"],
])("%j is %s", (text, instant) => {
  expect(timeOf(text, NOW)).toBe(Date.parse(instant));
});

test.each([
  "",
  "ago",
  "12",
  "2 ago",
  "1 2h ago",
  "2 months ago",
  "2026-02-30",
  "2026-13",
  "0026-03-01",
  "24:00",
  "03:60",
  "03/01/2026",
  "2026-03-01 03:12 CET",
  "9999w ago",
  "-2h",
])("%j is refused", (text) => expect(timeOf(text, NOW)).toBeUndefined());

test("any RFC 3339 time reads as JavaScript reads it, and no text throws", () => {
  const dates = fc.date({ min: new Date(0), max: new Date("9000-01-01"), noInvalidDate: true });
  fc.assert(
    fc.property(dates, fc.constantFrom("Z", "+05:45", "-11:00"), fc.string(), (date, zone, noise) => {
      const text = date.toISOString().replace("Z", zone);
      expect(timeOf(text)).toBe(Date.parse(text));
      expect(timeOf(noise) ?? 0).not.toBeNaN();
    }),
  );
});
