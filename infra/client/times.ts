// Times and durations as people type them. Nothing here needs Node.

const UNIT_MS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
  y: 365 * 86_400_000,
};
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[smhdwy])/g;
const UNIT_WORD = /(?<=\d) *(sec(?:ond)?|min(?:ute)?|hour|hr|day|week|year)s?(?![a-z])/g;
const DATE = String.raw`(?<year>\d{4})-(?<month>\d\d)(?:-(?<day>\d\d))?|(?<word>today|yesterday)`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9}))?)?`;
const ZONE = String.raw`(?<zone>z|utc|[+-](?:[01]\d|2[0-3]):?[0-5]\d)`;
const INSTANT = new RegExp(`^(?:(?:${DATE})(?:$|[t ](?=\\d)))?(?:${CLOCK} ?${ZONE}?)?$`);
const MAX_LENGTH = 100;

export const TIME_HINT =
  'write a time such as "2h ago", "03:12", "yesterday 18:00", "2026-03-01 03:12" or RFC 3339';

/** Milliseconds, from `90s`, `1h30m` or `1.5d`. Undefined if the text is not of that form. */
export function durationOf(text: string): number | undefined {
  if (text === "" || text.replace(DURATION_PART, "") !== "") return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(DURATION_PART)) {
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
  }
  return Math.round(total);
}

function agoOf(text: string, nowMs: number): number | undefined {
  const compact = text
    .replace(UNIT_WORD, (_, word: string) => word.charAt(0))
    .replace(/(?<=[a-z]) | (?=[a-z])/g, "");
  const ms = durationOf(compact);
  return ms === undefined || ms > nowMs ? undefined : nowMs - ms;
}

function offsetMs(zone: string): number {
  const [, sign, hours, minutes] = /^([+-])(\d\d):?(\d\d)$/.exec(zone) ?? [];
  return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000 : 0;
}

function instantOf(parts: Readonly<Record<string, string | undefined>>, nowMs: number): number | undefined {
  const { year, month, day = "01", word, zone, fraction = "" } = parts;
  const clock = [parts.hour, parts.minute, parts.second].map((part) => Number(part ?? 0)) as [
    number,
    number,
    number,
  ];
  if (clock[0] > 23 || clock[1] > 59 || clock[2] > 59) return undefined;
  const millis = Number(fraction.padEnd(3, "0").slice(0, 3));
  const on = (...date: [number, number, number]): number =>
    zone
      ? Date.UTC(...date, ...clock, millis) - offsetMs(zone)
      : new Date(...date, ...clock, millis).getTime();
  if (year) {
    const date = [Number(year), Number(month) - 1, Number(day)] as const;
    const exists = new Date(Date.UTC(...date)).toISOString().startsWith(`${year}-${month}-${day}`);
    return exists ? on(...date) : undefined;
  }
  const shiftMs = zone ? offsetMs(zone) : -new Date(nowMs).getTimezoneOffset() * 60_000;
  const today = new Date(nowMs + shiftMs);
  const daysBack = (days: number): number =>
    on(today.getUTCFullYear(), today.getUTCMonth(), today.getUTCDate() - days);
  return daysBack(word === "yesterday" || (!word && daysBack(0) > nowMs) ? 1 : 0);
}

/**
 * Milliseconds since 1970, or undefined. A time with no zone is local, a date or month alone is its start,
 * and a time of day alone is the last time that the clock showed it.
 */
export function timeOf(typed: string, nowMs = Date.now()): number | undefined {
  const text = typed.trim().toLowerCase().replace(/\s+/g, " ");
  if (text === "" || text.length > MAX_LENGTH) return undefined;
  if (text === "now") return nowMs;
  const parts = INSTANT.exec(text)?.groups;
  return parts ? instantOf(parts, nowMs) : agoOf(text.replace(/ ?ago$/, ""), nowMs);
}
