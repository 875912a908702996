import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const CLOCK_TICK_MS = 10;
const QUIET_LOOK_MS = 200;
const QUIET_LOOKS = 50;

export function percentile(values: readonly number[], fraction: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(sorted.length * fraction) - 1)] ?? Number.NaN;
}

export function median(values: readonly number[]): number {
  return (
    (percentile(values, 0.5) -
      percentile(
        values.map((value) => -value),
        0.5,
      )) /
    2
  );
}

export function figure(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** How many milliseconds the work takes. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

export function verify(what: string, found: number | bigint, expected: number): void {
  if (Number(found) !== expected) throw new Error(`expected ${expected} ${what}, but found ${found}`);
}

/** The processor time that all of a process's threads have used. */
export function cpuMs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /s, "")
    .split(" ");
  return (Number(fields[11]) + Number(fields[12])) * CLOCK_TICK_MS;
}

/** Starts a count of processor time that is finer than the ticks of `cpuMs`. It misses threads that end meanwhile. */
export function cpuMeter(pid: number): () => number {
  const read = (): [thread: string, ms: number][] =>
    readdirSync(`/proc/${pid}/task`).map((thread) => {
      try {
        return [
          thread,
          Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"), 10) / 1e6,
        ];
      } catch (error) {
        if (existsSync(`/proc/${pid}/task/${thread}`)) throw error;
        return [thread, 0];
      }
    });
  const before = new Map(read());
  return () => read().reduce((sum, [thread, ms]) => sum + Math.max(0, ms - (before.get(thread) ?? 0)), 0);
}

/** Now, or with "VmHWM" at its peak. */
export function residentMB(pid: number, field: "VmRSS" | "VmHWM" = "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
}

/** Waits, for a while at most, until the process has done what it put off, so that the next side has the machine. */
export async function untilQuiet(pid: number): Promise<void> {
  for (let looks = 0, before = Number.NEGATIVE_INFINITY; looks < QUIET_LOOKS; looks++) {
    const now = cpuMs(pid);
    if (now - before <= QUIET_LOOK_MS / 10) return;
    before = now;
    await sleep(QUIET_LOOK_MS);
  }
}
