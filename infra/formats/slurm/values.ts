// Counts, times and amounts of memory, as Slurm reads and prints them.
import { SIGNAL_HINT, signalNamed } from "../../../domain/jobs/signals.js";
import { invalid, quoted } from "../../../domain/refusal.js";

const MAX_SECONDS = 2 ** 32 - 1;
const MAX_COUNT = 1_000_000;
const UNITS = "KMGT";

export function parseCount(text: string, least = 1): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= MAX_COUNT) return Number(text);
  throw invalid("", `${quoted(text)} is not a whole number from ${least} to ${MAX_COUNT}`);
}

/** Seconds, rounded up to minutes. 0 is no limit. */
export function parseTimeLimit(text: string): number {
  if (/^(infinite|unlimited|-1)$/i.test(text)) return 0;
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (!clock) throw invalid("", `${quoted(text)} is not a time: write M, M:S, H:M:S, D-H, D-H:M or D-H:M:S`);
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] =
    days !== undefined || parts.length === 3 ? parts : [0, ...parts];
  const total = 60 * (1440 * Number(days ?? 0) + 60 * hours + minutes + Math.ceil(seconds / 60));
  if (total > MAX_SECONDS) throw invalid("", `${quoted(text)} is more than 136 years`);
  return total;
}

const twoDigits = (count: number): string => String(Math.floor(count)).padStart(2, "0");

/** `[D-]HH:MM:SS`. If `isShort`, under a day it has no leading zeros, down to `M:SS`. */
export function clockText(seconds: number, isShort = false): string {
  const clock = [(seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(twoDigits).join(":");
  if (seconds >= 86_400) return `${Math.floor(seconds / 86_400)}-${clock}`;
  return isShort ? clock.replace(/^(00:)?0?/, "") : clock;
}

/** MiB, rounded up. */
export function parseMemory(text: string): number {
  const [, digits, unit = "M"] = /^(\d{1,12})(?:([KMGT])(?:I?B)?)?$/.exec(text.toUpperCase()) ?? [];
  if (!digits)
    throw invalid("", `${quoted(text)} is not an amount of memory: write a whole number, as in 1500M or 16G`);
  const mebibytes = Math.ceil(Number(digits) * 1024 ** (UNITS.indexOf(unit) - 1));
  if (mebibytes > 2 ** 40) throw invalid("", `${quoted(text)} is more memory than can be counted`);
  return mebibytes;
}

export function memoryText(mebibytes: number): string {
  if (mebibytes === 0) return "0";
  return mebibytes % 1024 === 0 ? `${mebibytes / 1024}G` : `${mebibytes}M`;
}

/** Local time, such as `2026-01-31T09:00:00`. */
export function momentText(ms: number): string {
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

const UNIT_SECONDS = { seconds: 1, minutes: 60, hours: 3600, days: 86_400, weeks: 604_800 };

/** Milliseconds since 1970, from local time. */
export function parseMoment(text: string, nowMs: number): number {
  const [isNow, offset = "0", unit = ""] = /^now(?:([+-]\d{1,9})([a-z]*))?$/i.exec(text) ?? [];
  const seconds = Object.entries(UNIT_SECONDS).find(([name]) => name.startsWith(unit.toLowerCase()))?.[1];
  if (isNow && seconds) return nowMs + 1000 * seconds * Number(offset);
  const [isDate, day = momentText(nowMs).slice(0, 10), clock = "00:00"] =
    /^(\d{4}-\d\d-\d\d)?T?(\d\d:\d\d(?::\d\d)?)?$/.exec(/^(today|midnight)$/i.test(text) ? "00:00" : text) ??
    [];
  const ms = isDate ? Date.parse(`${day}T${clock}`) : Number.NaN;
  if (Number.isNaN(ms) || text === "")
    throw invalid(
      "",
      `${quoted(text)} is not a time: write YYYY-MM-DD[THH:MM[:SS]], HH:MM, now+1hour or now-2days`,
    );
  return ms;
}

const TIMES_OF_DAY = new Map(
  Object.entries({ midnight: "0:00", tomorrow: "0:00", noon: "12:00", fika: "15:00", teatime: "16:00" }),
);

/** For `--begin`, where a time of day that has passed means tomorrow's. */
export function parseBegin(text: string, nowMs: number): number {
  const named = TIMES_OF_DAY.get(text.toLowerCase()) ?? text;
  const [isClock, hours, minutes = 0, seconds = 0, half] =
    /^([01]?\d|2[0-3])(?::([0-5]\d)(?::([0-5]\d))?)? ?([ap]m)?$/i.exec(named) ?? [];
  if (!isClock || (half ? Number(hours) > 12 : !isClock.includes(":"))) return parseMoment(text, nowMs);
  const date = new Date(nowMs);
  const hour = half ? (Number(hours) % 12) + (/^p/i.test(half) ? 12 : 0) : Number(hours);
  if (date.setHours(hour, Number(minutes), Number(seconds), 0) <= nowMs) {
    date.setDate(date.getDate() + 1);
    date.setHours(hour, Number(minutes));
  }
  return date.getTime();
}

export function parseSignal(text: string): string {
  const signal = signalNamed(text);
  if (!signal) throw invalid("", `${quoted(text)} is not a signal: ${SIGNAL_HINT}`);
  return signal;
}
