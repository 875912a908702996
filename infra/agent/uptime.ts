// The clock that a machine's processes share, and that setting the time does not move.
import { uptime } from "node:os";
import { readIfThere } from "./files.js";

/** Uptimes can be compared only within one boot. */
export const BOOT_ID = readIfThere("/proc/sys/kernel/random/boot_id")?.trim();

/** Linux counts in these steps, and each reading opens a file. */
const STEP_MS = 10;

let last = { step: Number.NaN, uptimeMs: 0 };

export function uptimeMs(): number {
  const step = Math.floor(performance.now() / STEP_MS);
  if (step !== last.step) last = { step, uptimeMs: Math.round(uptime() * 1000) };
  return last.uptimeMs;
}
