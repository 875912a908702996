import type { Ledger } from "./ledger.js";

const CHECK_EVERY_MS = 250;

export interface Stay {
  /** How long the agent stays, whatever runs. */
  readonly lifetimeMs?: number;
  /** How long it stays with no pod. */
  readonly idleExitMs?: number;
}

/** Resolves with the reason when it is time for the agent to leave. Never, once `signal` is aborted. */
export function untilDue(
  { lifetimeMs, idleExitMs }: Stay,
  ledger: Ledger,
  signal: AbortSignal,
): Promise<string> {
  return new Promise((due) => {
    if (lifetimeMs === undefined && idleExitMs === undefined) return;
    const startMs = performance.now();
    let busyMs = startMs;
    ledger.on("forgotten", () => {
      busyMs = performance.now();
    });
    // One long timer would overflow after 25 days.
    const timer = setInterval(() => {
      if (performance.now() >= startMs + (lifetimeMs ?? Infinity))
        due("its agent reached the end of its lifetime");
      else if (ledger.size === 0 && performance.now() >= busyMs + (idleExitMs ?? Infinity))
        due("its agent was idle");
    }, CHECK_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  });
}
