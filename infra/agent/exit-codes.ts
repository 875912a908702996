import { constants } from "node:os";
import { quoted } from "../../domain/refusal.js";

const SIGNAL_BASE = 128;
const SIGNALS = Object.entries(constants.signals);
export const KILLED = SIGNAL_BASE + constants.signals.SIGKILL;

/** The signal that an exit code of 128 + N stands for, or "". */
export function signalOf(exitCode: number): string {
  return SIGNALS.find(([, number]) => number === exitCode - SIGNAL_BASE)?.[0] ?? "";
}

/** Names the container unless it is the pod's only one. */
export function describeExit(name: string, exitCode: number, containers: number): string {
  const signal = signalOf(exitCode);
  const subject = containers > 1 ? `container ${quoted(name)} ` : "";
  return `${subject}exited with code ${exitCode}${signal && ` (${signal})`}`;
}
