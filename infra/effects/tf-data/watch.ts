import { setTimeout as sleep } from "node:timers/promises";
import { SYSTEM } from "../../../domain/access/caller.js";
import { record } from "../../../domain/decision.js";
import { cleanUp } from "../../../domain/tf-data/clean-up.js";
import type { AnyAlive } from "../../../domain/tf-data/reruns.js";
import type { TfData } from "../../../domain/tf-data/state.js";
import type { LossRules } from "../../../domain/tf-data/tasks.js";
import { dropWorkers } from "../../../domain/tf-data/workers.js";
import type { Engine } from "../../engine/engine.js";
import type { TfDataSettings } from "./settings.js";

const MAX_WINDOW_MS = 5_000;
const WINDOWS_PER_TIMEOUT = 6;
const FROZEN_AFTER_WINDOWS = 3;
/** Ten of a trainer's heartbeats. */
const GONE_AFTER_MS = 10_000;
const ASK_AGAIN_MS = 100;
const NOT_KNOWN_YET = new Error("no client has been heard yet");

/** When each was last heard, by the monotonic clock. For one not heard yet, silence starts when it is first asked about. */
class Hearings<Key> {
  readonly #since = new Map<Key, { readonly ms: number; readonly heard: boolean }>();

  hear(key: Key): void {
    this.#since.set(key, { ms: performance.now(), heard: true });
  }

  wasHeardAfter(key: Key, ms: number): boolean {
    const since = this.#since.get(key);
    return since?.heard === true && since.ms > ms;
  }

  silenceOf(key: Key): number {
    const since = this.#since.get(key) ?? { ms: performance.now(), heard: false };
    this.#since.set(key, since);
    return Math.round(performance.now() - since.ms);
  }

  keepOnly(live: ReadonlySet<Key>): void {
    for (const key of this.#since.keys()) if (!live.has(key)) this.#since.delete(key);
  }

  clear(): void {
    this.#since.clear();
  }
}

/** Keeps one protocol's heartbeats in memory, and removes what has been silent or unused for too long. */
export class Watch {
  readonly workers = new Hearings<string>();
  readonly clients = new Hearings<number>();
  /** For tasks that no worker has yet said it holds: when each was handed over, or infinity if it has not been. */
  readonly handedAt = new Map<number, number>();
  readonly #windowMs: number;
  #timer: NodeJS.Timeout | undefined;
  #awakeSince = performance.now();
  #closed = false;

  constructor(
    private readonly engine: Engine,
    private readonly legacy: boolean,
    private readonly settings: TfDataSettings,
  ) {
    const shortest = Math.min(settings.workerTimeoutMs, settings.clientTimeoutMs);
    this.#windowMs = Math.ceil(Math.min(MAX_WINDOW_MS, shortest / WINDOWS_PER_TIMEOUT));
    engine.on("ready", () => {
      this.handedAt.clear();
      this.#startAfresh();
      this.wake();
    });
    this.wake();
  }

  /** There may be something to watch. With nothing, no timer runs. */
  wake(): void {
    if (this.#timer || this.#closed) return;
    const setAt = performance.now();
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      // A server that was frozen has not been listening.
      if (performance.now() - setAt > FROZEN_AFTER_WINDOWS * this.#windowMs) this.#startAfresh();
      // Any other server is woken by `ready`.
      this.#sweep().catch(() => this.engine.isWriter && this.wake());
    }, this.#windowMs).unref();
  }

  /**
   * Runs `attempt` until it can tell whether the clients that it asks about are there: one is heard from now on,
   * or all have been silent for long enough. A trainer that was killed a moment ago looks alive until then.
   */
  async onceKnown<Result>(attempt: (anyAlive: AnyAlive) => Promise<Result>): Promise<Result> {
    const askedAt = performance.now();
    const anyAlive: AnyAlive = (ids) => {
      if (ids.some((id) => this.clients.wasHeardAfter(id, askedAt))) return true;
      if (ids.filter((id) => this.clients.silenceOf(id) < GONE_AFTER_MS).length === 0) return false;
      throw NOT_KNOWN_YET;
    };
    for (; ; await sleep(ASK_AGAIN_MS, undefined, { ref: false })) {
      try {
        return await attempt(anyAlive);
      } catch (error) {
        if (error !== NOT_KNOWN_YET) throw error;
      }
    }
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  #startAfresh(): void {
    this.workers.clear();
    this.clients.clear();
    this.#awakeSince = performance.now();
  }

  /** `graceMs` is how long ago a task must have been handed over. */
  lossRules(graceMs = 0): LossRules {
    const mayHaveReached = (taskId: number): boolean =>
      (this.handedAt.get(taskId) ?? Number.NEGATIVE_INFINITY) <= performance.now() - graceMs;
    return { allowLoss: this.settings.allowLoss, mayHaveReached };
  }

  async #sweep(): Promise<void> {
    const { engine, settings } = this;
    const poolsOf = ({ pools }: TfData) => [...pools.values()].filter(({ legacy }) => legacy === this.legacy);
    await engine.execute(SYSTEM, ({ tfData }, { nowMs }) => {
      const pools = poolsOf(tfData);
      if (pools.some(({ workers, datasets, clients }) => workers.size + datasets.size + clients.size > 0))
        this.wake();
      const addresses = new Set(pools.flatMap(({ workers }) => [...workers.keys()]));
      const tasks = new Set(pools.flatMap(({ tasks }) => [...tasks.keys()]));
      this.workers.keepOnly(addresses);
      for (const id of this.handedAt.keys()) if (!tasks.has(id)) this.handedAt.delete(id);
      const silent = new Map<string, number>();
      for (const address of addresses) {
        const silenceMs = this.workers.silenceOf(address);
        if (silenceMs >= settings.workerTimeoutMs) silent.set(address, nowMs - silenceMs);
      }
      return record(pools.flatMap((pool) => dropWorkers(pool, silent, this.lossRules()).events));
    });
    await engine.execute(SYSTEM, ({ tfData }, { nowMs }) => {
      const pools = poolsOf(tfData);
      this.clients.keepOnly(new Set(pools.flatMap(({ clients }) => [...clients.keys()])));
      const awakeMs = performance.now() - this.#awakeSince;
      const sweep = { ...settings, nowMs, awakeMs, silenceOf: (id: number) => this.clients.silenceOf(id) };
      return record(pools.flatMap((pool) => cleanUp(pool, sweep).events));
    });
  }
}
