import type { Ledger } from "./ledger.js";

const CHECK_EVERY_MS = 250;

export interface Stay {
  /** When the agent leaves, whatever runs. */
  readonly leaveMs?: number;
  /** How long it stays with no pod. */
  readonly idleExitMs?: number;
}

/** Resolves with the reason when it is time for the agent to leave. Never, once `signal` is aborted. */
export function untilDue(
  { leaveMs, idleExitMs }: Stay,
  ledger: Ledger,
  signal: AbortSignal,
): Promise<string> {
  return new Promise((due) => {
    if (leaveMs === undefined && idleExitMs === undefined) return;
    let busyMs = Date.now();
    ledger.on("forgotten", () => {
      busyMs = Date.now();
    });
    // One long timer would overflow after 25 days.
    const timer = setInterval(() => {
      if (Date.now() >= (leaveMs ?? Infinity)) due("its agent reached the end of its lifetime");
      else if (ledger.size === 0 && Date.now() >= busyMs + (idleExitMs ?? Infinity))
        due("its agent was idle");
    }, CHECK_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  });
}
