// The clock that a machine's processes share, and that setting the time does not move.
import { uptime } from "node:os";
import { readIfThere } from "./files.js";

/** Uptimes can be compared only within one boot. */
export const BOOT_ID = readIfThere("/proc/sys/kernel/random/boot_id")?.trim();

export const uptimeMs = (): number => Math.round(uptime() * 1000);
