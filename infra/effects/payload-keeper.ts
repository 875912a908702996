import { CHUNK_BYTES, type Payload, payloadKey } from "../../domain/jobs/payloads.js";
import { Refusal } from "../../domain/refusal.js";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import { neededUntilMs } from "../../projections/queries/payloads.js";
import type { Core } from "../engine/core.js";
import { LogMisconfigured, LogUnavailable } from "../log/log.js";
import type { Payloads } from "../log/payloads/payloads.js";
import { ignore } from "../support/async.js";
import { bytesText } from "../support/words.js";

export const DEFAULT_KEEP_PAYLOADS_MS = 7 * 86_400_000;
/** From storing or finding a payload to submitting the job that names it. */
const PROMISE_MS = 3_600_000;
const LONGEST_SWEEP_INTERVAL_MS = 600_000;
const KEYS_PER_QUERY = 500;

/** For `catch`: what is wrong with the store, as a caller is told. */
export function refuseForStore(error: unknown): never {
  if (error instanceof LogUnavailable) throw new Refusal("unavailable", error.message);
  throw error instanceof LogMisconfigured ? new Refusal("wrong-state", error.message) : error;
}

/** Keeps payloads for as long as jobs need them, and `keepMs` more. Only the writer stores and deletes. */
export class PayloadKeeper {
  /** Until when each payload that awaits its job is kept. A new writer promises each one afresh. */
  readonly #promised = new Map<string, number>();
  /** The work on each payload, which takes turns, so that none is deleted under a command that names it. */
  readonly #turns = new Map<string, Promise<unknown>>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    private readonly core: Core,
    readonly store: Payloads,
    private readonly keepMs: number,
  ) {
    core.engine.on("reset", () => this.#promised.clear());
  }

  /** Followers also list the store, so that they have read it by the time that they take over. */
  start(): void {
    void this.#sweep()
      .catch((err) => this.#closed || this.core.logger.warn({ err }, "could not delete old payloads"))
      .then(() => {
        const intervalMs = Math.min(this.keepMs / 2, LONGEST_SWEEP_INTERVAL_MS);
        if (!this.#closed) this.#timer = setTimeout(() => this.start(), intervalMs).unref();
      });
  }

  close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    return this.store.chunks.close();
  }

  find(owner: string, id: string): Promise<boolean> {
    const key = payloadKey(owner, id);
    return this.#inTurn([key], async () => {
      const isStored = (await this.store.count(key)) > 0;
      if (isStored) this.#promise(key);
      return isStored;
    });
  }

  put(owner: string, id: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
    const key = payloadKey(owner, id);
    return this.#inTurn([key], () => this.store.put(owner, id, pieces).then(() => this.#promise(key)));
  }

  /** Runs a command that queues jobs, if all their payloads are stored. */
  whileKept<Needed extends Payload, Result>(
    needed: readonly Needed[],
    missing: (payload: Needed) => Refusal,
    command: () => Promise<Result>,
  ): Promise<Result> {
    if (needed.length === 0) return command();
    const distinct = [
      ...new Map(needed.toReversed().map((each) => [`${each.kind} ${each.key}`, each])).values(),
    ];
    const keys = distinct.map(({ key }) => key);
    return this.#inTurn(keys, async () => {
      for (const payload of distinct) {
        const chunks = await this.store.count(payload.key);
        if (chunks === 0) throw missing(payload);
        if (chunks > 1 && payload.kind !== PayloadKind.DIRECTORY)
          throw new Refusal("exhausted", `a job's ${payload.noun} has at most ${bytesText(CHUNK_BYTES)}B`);
      }
      const result = await command();
      for (const key of keys) this.#promised.delete(key);
      return result;
    });
  }

  #promise(key: string): void {
    this.#promised.set(key, performance.now() + PROMISE_MS);
  }

  #inTurn<Result>(keys: readonly string[], work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all(keys.map((key) => this.#turns.get(key))).then(work);
    const turn = result.then(ignore, ignore).then(() => {
      for (const key of keys) if (this.#turns.get(key) === turn) this.#turns.delete(key);
    });
    for (const key of keys) this.#turns.set(key, turn);
    return result.catch(refuseForStore);
  }

  async #due(keys: readonly string[]): Promise<string[]> {
    const nowMs = await this.core.engine.read((_, nowMs) => nowMs);
    return this.core.query((views) =>
      keys.filter((key) => {
        const untilMs = neededUntilMs(views, key);
        if (untilMs === undefined && !this.#promised.has(key)) this.#promise(key);
        return (untilMs ?? 0) + this.keepMs <= nowMs && (this.#promised.get(key) ?? 0) <= performance.now();
      }),
    );
  }

  async #sweep(): Promise<void> {
    const { engine } = this.core;
    const keys = [...(await this.store.keys())];
    if (!engine.isWriter) return;
    while (keys.length > 0) {
      for (const key of await this.#due(keys.splice(0, KEYS_PER_QUERY))) {
        if (this.#turns.has(key)) continue;
        await this.#inTurn([key], async () => {
          if ((await this.#due([key])).length === 0 || !engine.isWriter) return;
          await this.store.delete(key);
          this.#promised.delete(key);
        });
      }
    }
    await this.store.chunks.scrub();
  }
}
