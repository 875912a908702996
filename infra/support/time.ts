import type { Timestamp } from "@bufbuild/protobuf/wkt";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** The library has this too, but loading it costs every command time. */
export function msOf({ seconds, nanos }: Timestamp): number {
  return Number(seconds) * 1000 + Math.floor(nanos / 1e6);
}

/** Local time to the second, in a form that options accept. */
export function timeText(time: Timestamp | undefined): string {
  if (!time) return "";
  const ms = msOf(time);
  const shifted = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** The two largest units, such as `3h20m`. */
export function durationText(ms: number): string {
  if (ms < 10_000) return `${(Math.floor(Math.max(ms, 0) / 100) / 10).toFixed(1)}s`;
  const seconds = Math.floor(ms / 1000);
  const at = UNITS.findIndex(([, size]) => seconds >= size);
  const parts = UNITS.slice(at, at + 2).map(([unit, size], index) => {
    const within = index === 0 ? seconds : seconds % (UNITS[at]?.[1] ?? 1);
    return within >= size ? `${Math.floor(within / size)}${unit}` : "";
  });
  return parts.join("");
}

export function spanText(
  start: Timestamp | undefined,
  end: Timestamp | undefined,
  nowMs = Date.now(),
): string {
  return start ? durationText((end ? msOf(end) : nowMs) - msOf(start)) : "";
}
