import { CHUNK_BYTES, type Payload, payloadKey } from "../../domain/jobs/payloads.js";
import type { Jobs } from "../../domain/jobs/state.js";
import { Refusal } from "../../domain/refusal.js";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import { neededUntilMs } from "../../projections/queries/payloads.js";
import { afterRealTime } from "../engine/alarm.js";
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

function stagedPayloadKeys({ staged }: Jobs): Set<string> {
  const keys = new Set<string>();
  for (const { jobs } of staged.values())
    for (const { job, spec } of jobs) for (const { id } of spec.payloads) keys.add(payloadKey(job.owner, id));
  return keys;
}

/** What one stretch of writing knows about payloads. */
class Tenure {
  /** Until when each payload that awaits its job is kept. A new writer promises each one afresh. */
  readonly promised = new Map<string, number>();
  /** The payloads whose newest copy nobody has begun to delete. */
  readonly safe = new Set<string>();
  #copies = 0;

  /** `position` is that of the writer's election. */
  constructor(private readonly position: number) {}

  nameCopy(): string {
    return [this.position, this.#copies++].map((part) => part.toString(36).padStart(10, "0")).join("-");
  }
}

/**
 * Keeps payloads for as long as jobs need them, and `keepMs` more. Only the writer stores and deletes. The store does
 * not fence out an earlier writer, so no job is let rely on a copy that one may still be deleting.
 */
export class PayloadKeeper {
  /** Undefined while this server does not write. */
  #tenure: Tenure | undefined;
  /** The work on each payload, which takes turns, so that none is deleted under a command that names it. */
  readonly #turns = new Map<string, Promise<unknown>>();
  #cancelSweep: () => void = ignore;
  #closed = false;

  constructor(
    private readonly core: Core,
    readonly store: Payloads,
    private readonly keepMs: number,
    private readonly clock = { steady: () => performance.now(), after: afterRealTime },
  ) {
    core.engine.on("ready", () => {
      this.#tenure = new Tenure(core.engine.position);
    });
    core.engine.on("reset", () => {
      this.#tenure = undefined;
    });
  }

  /** Followers also list the store, so that they have read it by the time that they take over. */
  start(): void {
    void this.#sweep()
      .catch((err) => this.#closed || this.core.logger.warn({ err }, "could not delete old payloads"))
      .then(() => {
        const intervalMs = Math.min(this.keepMs / 2, LONGEST_SWEEP_INTERVAL_MS);
        if (!this.#closed) this.#cancelSweep = this.clock.after(intervalMs, () => this.start());
      });
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#cancelSweep();
    return this.store.chunks.close();
  }

  find(owner: string, id: string): Promise<boolean> {
    const key = payloadKey(owner, id);
    return this.#inTurn([key], async () => {
      const isStored = (await this.#secure(key)) > 0;
      if (isStored) this.#promise(key);
      return isStored;
    });
  }

  put(owner: string, id: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
    const key = payloadKey(owner, id);
    return this.#inTurn([key], async () => {
      const tenure = this.#require(this.#tenure);
      // The pieces of a payload that is whole are only checked, so that wrong ones cannot damage it.
      const isStored = (await this.#secure(key)) > 0;
      await this.store.put(owner, id, pieces, isStored ? undefined : tenure.nameCopy());
      tenure.safe.add(key);
      this.#promise(key);
    });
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
      const tenure = this.#tenure;
      const small: string[] = [];
      for (const payload of distinct) {
        const chunks = await this.#secure(payload.key);
        if (chunks === 1) small.push(payload.key);
        if (chunks === 0) throw missing(payload);
        if (chunks > 1 && payload.kind !== PayloadKind.DIRECTORY)
          throw new Refusal("exhausted", `a job's ${payload.noun} has at most ${bytesText(CHUNK_BYTES)}B`);
      }
      const { promised, safe } = this.#require(tenure);
      const result = await command();
      for (const key of keys) promised.delete(key);
      // They are many, and cheap to make safe again.
      for (const key of small) safe.delete(key);
      return result;
    });
  }

  /** Throws unless this server has been the writer ever since the tenure began. */
  #require(tenure: Tenure | undefined): Tenure {
    if (tenure && tenure === this.#tenure) return tenure;
    throw new Refusal("unavailable", "the server is not the log's writer at present; try again");
  }

  /** Leaves a copy that a job can rely on, or else nothing of the payload. Returns how many chunks it has. */
  async #secure(key: string): Promise<number> {
    const tenure = this.#tenure;
    const stored = await this.store.look(key);
    const count = stored.whole.length;
    if (stored.all.length === 0 || (count > 0 && tenure?.safe.has(key))) return count;
    const { untilMs } = await this.#needs([key]);
    const { safe } = this.#require(tenure);
    if (count === 0 || untilMs[0] !== Number.POSITIVE_INFINITY) {
      safe.delete(key);
      const isRenewed = await this.store.renew(key, stored, this.#require(tenure).nameCopy());
      await this.store.delete(stored);
      if (!isRenewed) return 0;
    }
    safe.add(key);
    return count;
  }

  #promise(key: string): void {
    this.#tenure?.promised.set(key, this.clock.steady() + PROMISE_MS);
  }

  #inTurn<Result>(keys: readonly string[], work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all(keys.map((key) => this.#turns.get(key))).then(work);
    const turn = result.then(ignore, ignore).then(() => {
      for (const key of keys) if (this.#turns.get(key) === turn) this.#turns.delete(key);
    });
    for (const key of keys) this.#turns.set(key, turn);
    return result.catch(refuseForStore);
  }

  /** As `neededUntilMs`, for each key. Jobs that are staged have yet to reach the read models. */
  async #needs(keys: readonly string[]): Promise<{ nowMs: number; untilMs: (number | undefined)[] }> {
    const { nowMs, staged } = await this.core.engine.read(({ jobs }, nowMs) => ({
      nowMs,
      staged: stagedPayloadKeys(jobs),
    }));
    const untilMs = await this.core.query((views) =>
      keys.map((key) => (staged.has(key) ? Number.POSITIVE_INFINITY : neededUntilMs(views, key))),
    );
    return { nowMs, untilMs };
  }

  async #due(keys: readonly string[], tenure: Tenure): Promise<string[]> {
    const { nowMs, untilMs } = await this.#needs(keys);
    const { promised } = this.#require(tenure);
    return keys.filter((key, index) => {
      if (untilMs[index] === undefined && !promised.has(key)) this.#promise(key);
      return (untilMs[index] ?? 0) + this.keepMs <= nowMs && (promised.get(key) ?? 0) <= this.clock.steady();
    });
  }

  async #sweep(): Promise<void> {
    const keys = [...(await this.store.keys())];
    const tenure = this.#tenure;
    if (!tenure) return;
    // The read models do not know what the jobs of a staged submission need, and its caller may have gone.
    if (keys.length > 0 && (await this.core.engine.read(({ jobs }) => jobs.staged.size > 0))) return;
    while (keys.length > 0) {
      for (const key of await this.#due(keys.splice(0, KEYS_PER_QUERY), tenure)) {
        if (this.#turns.has(key)) continue;
        await this.#inTurn([key], async () => {
          // The log then confirms that this is still the writer, so none of these chunks is a later writer's.
          const stored = await this.store.look(key);
          if ((await this.#due([key], tenure)).length === 0) return;
          tenure.safe.delete(key);
          await this.store.delete(stored);
          tenure.promised.delete(key);
        });
      }
    }
    await this.store.chunks.scrub();
  }
}
