import { SYSTEM } from "../../../domain/access/caller.js";
import { recordHearings } from "../../../domain/capacity/decide.js";
import { record } from "../../../domain/decision.js";
import { expireLease } from "../../../domain/workflows/silent-nodes.js";
import type { Engine } from "../../engine/engine.js";
import { ignore } from "../../support/async.js";

const MAX_WINDOW_MS = 5_000;
const WINDOWS_PER_LEASE = 6;
const SILENT_AFTER_WINDOWS = 3;
/** Longer than an agent waits between two attempts to connect. */
export const GATHERING_MS = 5_000;

export interface Connections {
  has(agentId: string): boolean;
  /** Makes the agent say hello again, and so learn what has become of its runs. */
  drop(agentId: string): void;
}

/** Keeps heartbeats in memory. Only a change in who is heard reaches the log. */
export class Presence {
  readonly windowMs: number;
  /** By the monotonic clock, so that setting the time expires nothing. */
  readonly #lastHeard = new Map<string, number>();
  /** The agents whose lease has run out. They may keep runs, but no longer count as newly silent. */
  readonly #expired = new Set<string>();
  #mostSilentAt = Number.NEGATIVE_INFINITY;
  readonly #timer: NodeJS.Timeout;
  #lastSweep = performance.now();

  constructor(
    private readonly engine: Engine,
    private readonly leaseTimeoutMs: number,
    private readonly connections: Connections,
  ) {
    this.windowMs = Math.ceil(Math.min(MAX_WINDOW_MS, leaseTimeoutMs / WINDOWS_PER_LEASE));
    // While the engine is away nothing can be recorded; the next window tries again.
    this.#timer = setInterval(() => void this.#sweep().catch(ignore), this.windowMs).unref();
    engine.on("ready", () => this.#lastHeard.clear());
  }

  hear(agentId: string): void {
    this.#lastHeard.set(agentId, performance.now());
    this.#expired.delete(agentId);
  }

  /** The agent's connection has ended, so it gets no new runs from now on. */
  disconnected(agentId: string): void {
    const lastHeardMs = this.engine.clock.now() - this.#silenceOf(agentId);
    this.engine
      .execute(SYSTEM, ({ capacity }) =>
        record(recordHearings(capacity, [{ agentId, heard: false, lastHeardMs }])),
      )
      .catch(ignore);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** For an agent that this writer has not heard yet, the deadline starts now. */
  #silenceOf(agentId: string): number {
    const lastHeard = this.#lastHeard.get(agentId);
    if (lastHeard === undefined) this.#lastHeard.set(agentId, performance.now());
    return lastHeard === undefined ? 0 : Math.round(performance.now() - lastHeard);
  }

  async #sweep(): Promise<void> {
    // A server that was frozen has not been listening, and must not blame the agents.
    if (performance.now() - this.#lastSweep > SILENT_AFTER_WINDOWS * this.windowMs) this.#lastHeard.clear();
    this.#lastSweep = performance.now();
    const hearings = await this.engine.execute(SYSTEM, ({ capacity }, { nowMs }) => {
      for (const known of [this.#lastHeard, this.#expired])
        for (const id of known.keys()) if (!capacity.agents.has(id)) known.delete(id);
      const result = [...capacity.agents.keys()].map((agentId) => {
        const silenceMs = this.#silenceOf(agentId);
        const heard = this.connections.has(agentId) && silenceMs < SILENT_AFTER_WINDOWS * this.windowMs;
        // Its runs may be given up from now on, and only a hello tells it so.
        if (!heard) this.connections.drop(agentId);
        return { agentId, heard, lastHeardMs: nowMs - silenceMs };
      });
      return { events: recordHearings(capacity, result), result };
    });
    const silent = hearings.filter(({ heard }) => !heard);
    const newlySilent = silent.filter(({ agentId }) => !this.#expired.has(agentId)).length;
    if (newlySilent > hearings.length - silent.length) this.#mostSilentAt = performance.now();
    await Promise.all(
      silent
        .filter(({ agentId }) => this.#silenceOf(agentId) >= this.leaseTimeoutMs)
        .map(({ agentId, lastHeardMs }) => this.#expire(agentId, lastHeardMs)),
    );
  }

  #expire(agentId: string, lastHeardMs: number): Promise<void> {
    // Agents come back one by one after an outage, and the last must have as long as the first.
    const isOutage = performance.now() < this.#mostSilentAt + this.leaseTimeoutMs + GATHERING_MS;
    if (!isOutage) this.#expired.add(agentId);
    const mostAreSilent = !this.#expired.has(agentId);
    return this.engine.execute(SYSTEM, (state, context) =>
      expireLease(state, context, agentId, lastHeardMs, mostAreSilent),
    );
  }
}
