import { SYSTEM } from "../../../domain/access/caller.js";
import { cleanUp } from "../../../domain/tf-data/clean-up.js";
import { poolOf } from "../../../domain/tf-data/state.js";
import { dropWorkers } from "../../../domain/tf-data/workers.js";
import type { Engine } from "../../engine/engine.js";
import type { TfDataSettings } from "./settings.js";

const MAX_WINDOW_MS = 5_000;
const WINDOWS_PER_TIMEOUT = 6;
const FROZEN_AFTER_WINDOWS = 3;

/** When each was last heard, by the monotonic clock. For one not heard yet, silence starts when it is first asked about. */
class Hearings<Key> {
  readonly #heardAt = new Map<Key, number>();

  hear(key: Key): void {
    this.#heardAt.set(key, performance.now());
  }

  silenceOf(key: Key): number {
    const heardAt = this.#heardAt.get(key);
    if (heardAt === undefined) this.hear(key);
    return heardAt === undefined ? 0 : Math.round(performance.now() - heardAt);
  }

  keepOnly(live: ReadonlyMap<Key, unknown>): void {
    for (const key of this.#heardAt.keys()) if (!live.has(key)) this.#heardAt.delete(key);
  }

  clear(): void {
    this.#heardAt.clear();
  }
}

/** Keeps one protocol's heartbeats in memory, and removes what has been silent or unused for too long. */
export class Watch {
  readonly workers = new Hearings<string>();
  readonly clients = new Hearings<number>();
  /** Each worker's tasks at its last heartbeat. */
  readonly held = new Map<string, ReadonlySet<number>>();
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
      this.held.clear();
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

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  #startAfresh(): void {
    this.workers.clear();
    this.clients.clear();
    this.#awakeSince = performance.now();
  }

  async #sweep(): Promise<void> {
    const { engine, legacy, settings } = this;
    await engine.execute(SYSTEM, ({ tfData }, { nowMs }) => {
      const pool = poolOf(tfData, legacy);
      if (pool.workers.size + pool.datasets.size + pool.clients.size > 0) this.wake();
      this.workers.keepOnly(pool.workers);
      for (const address of this.held.keys()) if (!pool.workers.has(address)) this.held.delete(address);
      const silent = new Map<string, number>();
      for (const address of pool.workers.keys()) {
        const silenceMs = this.workers.silenceOf(address);
        if (silenceMs >= settings.workerTimeoutMs) silent.set(address, nowMs - silenceMs);
      }
      return dropWorkers(pool, silent);
    });
    await engine.execute(SYSTEM, ({ tfData }, { nowMs }) => {
      const pool = poolOf(tfData, legacy);
      this.clients.keepOnly(pool.clients);
      const awakeMs = performance.now() - this.#awakeSince;
      return cleanUp(pool, { ...settings, nowMs, awakeMs, silenceOf: (id) => this.clients.silenceOf(id) });
    });
  }
}
