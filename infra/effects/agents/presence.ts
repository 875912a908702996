import { SYSTEM } from "../../../domain/access/caller.js";
import { recordHearings } from "../../../domain/capacity/decide.js";
import { record } from "../../../domain/decision.js";
import { expireLease } from "../../../domain/workflows/agent-reports.js";
import type { Engine } from "../../engine/engine.js";
import { ignore } from "../../support/async.js";

const MAX_WINDOW_MS = 5_000;
const WINDOWS_PER_LEASE = 6;
const SILENT_AFTER_WINDOWS = 3;

/** While the engine is away nothing can be recorded; the next window tries again. */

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
  readonly #timer: NodeJS.Timeout;
  #lastSweep = performance.now();

  constructor(
    private readonly engine: Engine,
    private readonly leaseTimeoutMs: number,
    private readonly connections: Connections,
  ) {
    this.windowMs = Math.ceil(Math.min(MAX_WINDOW_MS, leaseTimeoutMs / WINDOWS_PER_LEASE));
    this.#timer = setInterval(() => void this.#sweep().catch(ignore), this.windowMs).unref();
    engine.on("ready", () => this.#lastHeard.clear());
  }

  hear(agentId: string): void {
    this.#lastHeard.set(agentId, performance.now());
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
    if (lastHeard === undefined) this.hear(agentId);
    return lastHeard === undefined ? 0 : Math.round(performance.now() - lastHeard);
  }

  async #sweep(): Promise<void> {
    // A server that was frozen has not been listening, and must not blame the agents.
    if (performance.now() - this.#lastSweep > SILENT_AFTER_WINDOWS * this.windowMs) this.#lastHeard.clear();
    this.#lastSweep = performance.now();
    const expired = await this.engine.execute(SYSTEM, ({ capacity }, { nowMs }) => {
      for (const id of this.#lastHeard.keys()) if (!capacity.agents.has(id)) this.#lastHeard.delete(id);
      const hearings = [...capacity.agents.keys()].map((agentId) => {
        const silenceMs = this.#silenceOf(agentId);
        const heard = this.connections.has(agentId) && silenceMs < SILENT_AFTER_WINDOWS * this.windowMs;
        return { agentId, heard, silenceMs, lastHeardMs: nowMs - silenceMs };
      });
      const result = hearings.filter(({ silenceMs }) => silenceMs >= this.leaseTimeoutMs);
      return { events: recordHearings(capacity, hearings), result };
    });
    await Promise.all(
      expired
        .filter(({ agentId }) => this.#silenceOf(agentId) >= this.leaseTimeoutMs)
        .map(({ agentId, lastHeardMs }) => this.#expire(agentId, lastHeardMs)),
    );
  }

  #expire(agentId: string, lastHeardMs: number): Promise<void> {
    this.connections.drop(agentId);
    return this.engine.execute(SYSTEM, (state, context) => expireLease(state, context, agentId, lastHeardMs));
  }
}
