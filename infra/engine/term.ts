import { type Caller, SYSTEM } from "../../domain/access/caller.js";
import type { Context, Decision, Draft } from "../../domain/decision.js";
import type { Entry } from "../../domain/entry.js";
import type { FailedDependencies } from "../../domain/jobs/admission.js";
import { failedDependenciesOf } from "../../domain/jobs/named-dependencies.js";
import { Refusal } from "../../domain/refusal.js";
import { applyDrafts } from "../../domain/workflows/apply.js";
import { CHORES, type Chore, type ChoreContext } from "../../domain/workflows/follow-ups.js";
import type { State } from "../../domain/workflows/state.js";
import { endedJobsIn } from "../../projections/queries/ended-jobs.js";
import { eventWithRetryKey } from "../../projections/queries/events.js";
import type { Checkpoint, Log } from "../log/log.js";
import { ignore } from "../support/async.js";
import type { Logger } from "../support/logger.js";
import type { After } from "./alarm.js";
import { Outbox, type Parcel } from "./outbox.js";
import type { ReadModels } from "./read-models.js";
import { MAX_PROJECTION_LAG } from "./replay.js";
import { Unprojected } from "./unprojected.js";

/** A chore stops for this batch once it has made so many events or run so long, so that calls are still answered. */
const CHORE_EVENTS = 100;
const CHORE_MS = 4;
/** One that makes events runs longer, since each batch costs a sync, a round of orders and a transaction. */
const BUSY_CHORE_MS = 12;
/** Queries wait for the read models, so chores do not leave them further behind than this. */
const CHORE_LAG = 250;
/**
 * Among so many nodes, one step of a chore can be long. A call takes several turns of the event loop, and
 * would meet such a step in each, so chores rest after one. In a smaller cell, only a busy machine makes them slow.
 */
const REST = { fromNodes: 500, afterMs: 30, mostMs: 50 };
/** Time alone changes what the scheduler decides, so chores are done this often even with no event. */
const IDLE_CHORES_MS = 60_000;
/** For decisions that can wait. */
const PATIENCE_MS = 20;
const MAX_OUTBOX_BYTES = 64 * 1024 * 1024;

/** All that the engine takes from outside, so that a simulator can drive it. */
export interface Surroundings {
  readonly log: Log;
  readonly models: ReadModels;
  readonly logger: Logger;
  now(): number;
  newId(nowMs: number): string;
  /** Calls back once the calls that have already arrived have been handled. */
  defer(work: () => void): void;
  readonly after: After;
}

export type CommandContext = Required<ChoreContext>;

export type Decide<Result> = (state: State, context: CommandContext) => Decision<Result>;

export interface TermStart {
  readonly state: State;
  readonly head: Checkpoint;
  /** That of the last event. */
  readonly timeMs: number;
  onCommit(entries: readonly Entry[]): void;
  /** The state is no longer that of the log. */
  onEnd(cause: unknown): void;
}

/** A stretch of writing from one state. It ends when a batch loses or the state is spoilt. */
export class Term {
  head: Checkpoint;
  /** Where the log ended before the latest batch, or check of its end. */
  beforeLatest = 0;
  readonly #outbox = new Outbox();
  readonly #unprojected = new Unprojected();
  #timeMs: number;
  #flushing = false;
  #cancelLater: (() => void) | undefined;
  #cancelIdleChores: (() => void) | undefined;
  #choresDue = true;
  /** The log's end when chores were last done, with their own events. */
  #choresDoneAt = 0;
  #choresRest = false;
  #awaitsProjector = false;
  #ended: Refusal | undefined;

  constructor(
    private readonly world: Surroundings,
    private readonly start: TermStart,
  ) {
    this.head = start.head;
    this.#timeMs = start.timeMs;
  }

  /** Decides at once. The result, or the refusal, is held back until all that it rests on is durable. */
  execute<Result>(caller: Caller, decide: Decide<Result>): Promise<Result> {
    if (this.#ended) return Promise.reject(this.#ended);
    if (this.#outbox.bytes > MAX_OUTBOX_BYTES) {
      return Promise.reject(
        new Refusal("unavailable", "the server has more to write than it can hold; try again"),
      );
    }
    return new Promise((resolve, reject) => {
      const context = this.#contextFor(caller);
      let decision: Decision<Result>;
      try {
        decision = decide(this.start.state, context);
      } catch (refusal) {
        this.#post([], context, (error) => reject(error ?? refusal));
        return;
      }
      const settle: Parcel["settle"] = (error) => (error ? reject(error) : resolve(decision.result));
      this.#post(decision.events, context, settle, decision.canWait);
    });
  }

  end(refusal: Refusal): void {
    this.#ended ??= refusal;
    this.#cancelIdleChores?.();
    this.#outbox.failAll(refusal);
  }

  /** Answers from the read models and, above their position, from memory. Most jobs never ask. */
  readonly #failedDependencies: CommandContext["failedDependencies"] = (returning) => {
    let find: FailedDependencies | undefined;
    return (dependency) => {
      const unprojected = () => this.#unprojected.all();
      find ??= failedDependenciesOf(
        endedJobsIn(this.world.models.views),
        this.start.state.jobs,
        unprojected,
        returning,
      );
      return find(dependency);
    };
  };

  #contextFor(caller: Caller): CommandContext {
    const { now, newId, models } = this.world;
    this.#timeMs = Math.max(this.#timeMs, now());
    const nowMs = this.#timeMs;
    return {
      nowMs,
      caller,
      newId: () => newId(nowMs),
      earlier: (key) => this.#unprojected.withRetryKey(key) ?? eventWithRetryKey(models.views, key),
      failedDependencies: this.#failedDependencies,
    };
  }

  /** Returns how many events the drafts became. */
  #post(drafts: readonly Draft[], context: Context, settle: Parcel["settle"], canWait = false): number {
    try {
      const events = drafts.length > 0 ? applyDrafts(this.start.state, drafts, context) : [];
      this.#outbox.add(events, settle);
      this.#unprojected.add(events);
      this.#choresDue ||= events.length > 0;
      // A reaction that `applyDrafts` added may be the answer to a waiting call, so it is flushed at once.
      if (canWait && events.length === drafts.length) this.#flushLater();
      else this.#flushSoon();
      return events.length;
    } catch (error) {
      settle(this.abandon(error));
      return 0;
    }
  }

  /** Ends the term, since its state may no longer be that of the log. */
  abandon(cause: unknown): Refusal {
    if (this.#ended) return this.#ended;
    const why = cause instanceof Error ? cause.message : String(cause);
    const refusal = new Refusal(
      "unavailable",
      `the server could not confirm a write to its log (${why}); try again`,
    );
    this.end(refusal);
    this.start.onEnd(cause);
    return refusal;
  }

  #flushSoon(): void {
    this.#cancelLater?.();
    this.#cancelLater = undefined;
    if (this.#flushing || this.#ended) return;
    this.#flushing = true;
    this.world.defer(() => void this.#flush());
  }

  #flushLater(): void {
    this.#cancelLater ??= this.world.after(PATIENCE_MS, () => this.#flushSoon());
  }

  async #flush(): Promise<void> {
    let parcels: Parcel[] = [];
    try {
      await this.world.models.projected.reach(this.head.position - MAX_PROJECTION_LAG);
      if (this.#mayDoChores()) this.#doChores();
      parcels = this.#outbox.takeBatch();
      if (parcels.length > 0) await this.#commit(parcels);
      for (const { settle } of parcels) settle();
    } catch (error) {
      const refusal = this.abandon(error);
      for (const { settle } of parcels) settle(refusal);
    }
    this.#flushing = false;
    if (!this.#outbox.isEmpty || this.#mayDoChores()) this.#flushSoon();
    else if (this.#choresDue && !this.#choresRest) void this.#flushOnceProjected();
  }

  /** Commands that keep the read models behind by themselves do not put chores off for ever. */
  #mayDoChores(): boolean {
    const { value, isStalled } = this.world.models.projected;
    const isBehind = this.head.position - value > CHORE_LAG && !isStalled;
    const isOverdue = this.head.position - this.#choresDoneAt > 2 * CHORE_LAG;
    return this.#choresDue && !this.#choresRest && !this.#ended && (!isBehind || isOverdue);
  }

  async #flushOnceProjected(): Promise<void> {
    if (this.#awaitsProjector || this.#ended) return;
    this.#awaitsProjector = true;
    await this.world.models.projected.reach(this.head.position - CHORE_LAG).catch(ignore);
    this.#awaitsProjector = false;
    this.#flushSoon();
  }

  #doChores(): void {
    this.#choresDue = false;
    this.#choresDoneAt = this.head.position;
    this.#cancelIdleChores?.();
    this.#cancelIdleChores = this.world.after(IDLE_CHORES_MS, () => {
      this.#choresDue = true;
      this.#flushSoon();
    });
    const context = this.#contextFor(SYSTEM);
    for (const chore of CHORES) {
      try {
        if (!this.#ended) this.#doChore(chore, context);
      } catch (err) {
        this.world.logger.error({ err }, "a scheduling step failed");
      }
    }
    const tookMs = this.world.now() - context.nowMs;
    if (tookMs < REST.afterMs || this.start.state.capacity.nodes.size < REST.fromNodes) return;
    this.#choresRest = true;
    this.world.after(Math.min(tookMs / 2, REST.mostMs), () => {
      this.#choresRest = false;
      this.#flushSoon();
    });
  }

  #doChore(chore: Chore, context: Context): void {
    const { now } = this.world;
    const startMs = now();
    let [events, untilMs] = [0, Number.POSITIVE_INFINITY];
    for (const drafts of chore(this.start.state, context)) {
      const nowMs = now();
      if (drafts.length === 0) {
        if (nowMs - startMs < CHORE_MS) continue;
        this.#choresDue = true;
        return;
      }
      // It starts afresh each time, so one that is slow to find its first step gets at least as long again.
      if (events === 0) untilMs = nowMs + Math.max(BUSY_CHORE_MS, nowMs - startMs);
      const posted = this.#post(drafts, context, ignore);
      events += posted;
      this.#choresDoneAt += posted;
      if (this.#ended || events >= CHORE_EVENTS || nowMs >= untilMs) return;
    }
  }

  async #commit(parcels: readonly Parcel[]): Promise<void> {
    const { log, models } = this.world;
    const encoded: Uint8Array[] = [];
    for (const parcel of parcels) for (const bytes of parcel.encoded) encoded.push(bytes);
    // A reply that appends nothing could come from a writer that has been deposed.
    const result =
      encoded.length > 0
        ? await log.append(this.head, encoded)
        : { won: await log.endsAt(this.head), end: this.head };
    if (!result.won) throw new Error("another writer has added to the log");
    this.beforeLatest = this.head.position;
    // The read models are being rebuilt or closed, and get this batch from the log.
    if (this.#ended) return;
    this.head = result.end;
    this.#unprojected.commit(parcels.length, this.head.position);
    this.#unprojected.dropUpTo(models.projected.value);
    if (encoded.length === 0) return;
    models.feed({ events: encoded, end: this.head });
    const entries: Entry[] = [];
    let position = this.head.position - encoded.length;
    for (const { events } of parcels)
      for (const event of events) entries.push({ position: ++position, event });
    this.start.onCommit(entries);
  }
}
