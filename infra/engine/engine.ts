import { EventEmitter } from "node:events";
import { type Caller, SYSTEM } from "../../domain/access/caller.js";
import { record } from "../../domain/decision.js";
import { type Entry, UnknownEvent } from "../../domain/entry.js";
import { Refusal } from "../../domain/refusal.js";
import type { State } from "../../domain/workflows/state.js";
import { ClockWasRepaired } from "../log/clock-repairs.js";
import type { Election } from "../log/election.js";
import { LogDamaged, LogUnavailable } from "../log/log.js";
import { ignore } from "../support/async.js";
import { Alarm } from "./alarm.js";
import { CellClock, type Clocks } from "./clock.js";
import { Follower } from "./follower.js";
import { createReplica, electionAfter, type Replica, type Writer } from "./replica.js";
import { type Decide, type Surroundings, Term } from "./term.js";

const RETRY_MS = 500;
/** How often an idle server looks at the log's end. */
const WATCH_MS = 1_000;

export interface EngineSurroundings extends Surroundings, Clocks {
  /** Without it, the log has no other server. */
  readonly election?: Election | undefined;
  /** The latest snapshot, as a new copy. */
  restore(): Promise<Replica | undefined>;
}

export interface EngineEvents {
  /** This writer has made these events durable. A listener must not throw. */
  commit: [entries: readonly Entry[]];
  /** The engine has stopped writing. What effects have in flight may rest on events that never counted. */
  reset: [];
  /** The engine writes, from a state built from the log. */
  ready: [];
  /** `isWriter`, `writerAddress` or `trouble` has changed. */
  change: [];
}

class Deposed extends Error {}

/** Trying again cures none of these. */
const isFatal = (error: unknown): error is Error =>
  [LogDamaged, UnknownEvent, ClockWasRepaired, Deposed].some((kind) => error instanceof kind);

/** Follows the log, and while it is the writer, decides commands against its state and makes their events durable. */
export class Engine extends EventEmitter<EngineEvents> {
  /** Resolves if the engine has stopped for good. */
  readonly failed: Promise<Error>;
  readonly clock: CellClock;
  readonly #alarm: Alarm;
  readonly #id: string;
  #fail: (error: Error) => void = ignore;
  #term: Term | undefined;
  #following: Promise<Follower> | undefined;
  #watching: Promise<void> | undefined;
  #joined: Election | undefined;
  #writer: Writer | undefined;
  #trouble: Error | undefined;
  #chosen = false;
  #closed = false;

  constructor(
    private readonly world: EngineSurroundings,
    readonly address: string,
  ) {
    super();
    this.setMaxListeners(0);
    this.#alarm = new Alarm(world.after);
    this.clock = new CellClock(world);
    // Ids never fall, and the machine's clock may yet prove to be ahead.
    this.#id = world.newId(1);
    this.failed = new Promise((resolve) => {
      this.#fail = resolve;
    });
  }

  /** How far into the log this server has come. */
  get position(): number {
    return this.#term?.head.position ?? this.world.models.fed.position;
  }

  get isWriter(): boolean {
    return this.#term !== undefined;
  }

  /** The URL of the last writer that was elected, if that is another server. */
  get writerAddress(): string | undefined {
    return this.#writer?.id === this.#id ? undefined : this.#writer?.address;
  }

  /** Why the engine can neither write nor follow for now. It keeps trying. */
  get trouble(): Error | undefined {
    return this.#trouble;
  }

  /** On the writer only. `decide` must not change the state, and its result must not point into it. */
  execute<Result>(caller: Caller, decide: Decide<Result>): Promise<Result> {
    return this.#term?.execute(caller, decide) ?? Promise.reject(this.#refusal(this.#trouble));
  }

  /** Looks at a state that is durable, and has every write that was acknowledged before this call. */
  read<Result>(view: (state: State, nowMs: number) => Result): Promise<Result> {
    if (!this.#term) return this.#readAsFollower(view);
    return this.execute(SYSTEM, (state, { nowMs }) => ({ events: [], result: view(state, nowMs) }));
  }

  /** A position at or past all that any server could have acknowledged or shown before this call. */
  async horizon(): Promise<number> {
    const term = this.#term;
    await this.read(ignore);
    // The batch that confirmed the term was sent after this call.
    return term?.beforeLatest ?? this.position;
  }

  /** Catches up with the log. From then on the engine follows it, and writes whenever it is chosen. */
  async start(): Promise<void> {
    const { election, models } = this.world;
    const follower = await this.#catchUp();
    await models.projected.reach(follower.replica.head.position);
    await this.clock.start(follower.replica.timeMs);
    // A server that has the last writer's address need not wait for the election to miss that writer.
    const presumed = !election || (this.#writer?.address ?? this.address) === this.address;
    this.#chosen = (presumed && (await this.#stand(follower))) || !election;
    if (this.#closed) return;
    this.#joined = election;
    election?.join({
      claim: () => (this.#term && this.#writer?.position) ?? 0,
      onOutcome: (chosen) => this.#hear(chosen),
    });
    void this.#run();
  }

  /** Drops the state, to build it again from the log. */
  stepDown(why: string): void {
    this.#term?.abandon(new Error(why));
    this.#alarm.ring();
  }

  async close(): Promise<void> {
    const term = this.#term;
    this.#closed = true;
    this.#term = undefined;
    this.#alarm.ring();
    void this.#following?.then((follower) => follower.stop(), ignore);
    await term?.execute(SYSTEM, () => record([])).catch(ignore);
    term?.end(this.#refusal());
    await this.#joined?.close();
  }

  #refusal(cause?: Error): Refusal {
    if (this.#closed) return new Refusal("unavailable", "the server is stopping");
    if (cause instanceof Refusal) return cause;
    const why = cause ? `cannot use its log (${cause.message})` : "is not the log's writer at present";
    return new Refusal("unavailable", `the server ${why}; try again`);
  }

  async #readAsFollower<Result>(view: (state: State, nowMs: number) => Result): Promise<Result> {
    if (this.#closed || isFatal(this.#trouble)) throw this.#refusal(this.#trouble);
    const following = this.#follow();
    const follower = await following;
    if (follower.failure) throw this.#refusal(follower.failure);
    await follower.catchUp().catch((error: Error) => Promise.reject(this.#refusal(error)));
    if (this.#closed || this.#following !== following) return this.read(view);
    return view(follower.replica.state, this.clock.notBefore(follower.replica.timeMs));
  }

  #hear(chosen: boolean): void {
    this.#chosen = chosen;
    if (chosen) this.#alarm.ring();
    else this.stepDown("another server has been chosen to write");
  }

  async #run(): Promise<void> {
    while (!this.#closed) {
      try {
        if (isFatal(this.#trouble)) throw this.#trouble;
        await (this.#term ? this.#watchOverTerm() : this.#followOrStand());
      } catch (error) {
        if (this.#closed) return;
        if (isFatal(error)) {
          this.#setTrouble(error);
          return this.#fail(error);
        }
        // Another server may not have this one's trouble.
        if (this.#chosen) this.#resign();
        this.#setTrouble(error as Error);
        await this.#alarm.sleep(RETRY_MS);
      }
    }
  }

  /** An idle writer would not otherwise learn that it has been deposed. */
  async #watchOverTerm(): Promise<void> {
    if (this.world.election) this.#term?.execute(SYSTEM, () => record([])).catch(ignore);
    await this.#alarm.sleep(WATCH_MS);
  }

  async #followOrStand(): Promise<void> {
    const follower = await this.#catchUp();
    if (this.#chosen && (await this.#stand(follower))) return;
    this.#setTrouble(undefined);
    if (this.#chosen) return this.#alarm.sleep(RETRY_MS);
    this.#watching ??= this.world.log
      .wait(follower.replica.head)
      .then(this.#alarm.ring, ignore)
      .finally(() => {
        this.#watching = undefined;
      });
    await this.#alarm.sleep(WATCH_MS);
  }

  #follow(): Promise<Follower> {
    const { log, models, restore } = this.world;
    this.#following ??= restore().then((replica) => new Follower(log, models, replica ?? createReplica()));
    return this.#following;
  }

  async #catchUp(): Promise<Follower> {
    const follower = await this.#follow();
    // A round that a reader began may have spoilt the replica.
    if (isFatal(follower.failure)) throw follower.failure;
    await follower.catchUp();
    this.clock.notBefore(follower.replica.timeMs);
    const [before, writer] = [this.#writer, follower.replica.writer];
    if (writer?.position === before?.position) return follower;
    this.#writer = writer;
    // After a restart, the log names this server's own earlier life.
    if (writer && writer.address !== this.address && this.world.election)
      this.world.logger.info({ writer: writer.address }, "following");
    if (before?.id === this.#id && writer?.id !== this.#id) {
      if (!this.world.election) throw new Deposed(`The server at ${writer?.address} has taken over this log`);
      // The election may still have this server down as the writer, and the one that took over may be dead.
      if (this.#chosen) this.#resign();
    }
    this.emit("change");
    return follower;
  }

  #resign(): void {
    if (!this.world.election) return;
    this.#chosen = false;
    this.world.election.resign();
  }

  #setTrouble(trouble: Error | undefined): void {
    const before = this.#trouble;
    this.#trouble = trouble;
    if (trouble?.message === before?.message) return;
    if (trouble) this.world.logger.error({ cause: trouble.message }, "cannot use the log");
    else this.world.logger.info("the log can be used again");
    this.emit("change");
  }

  /** The election reaches the state as any follower would get it, so losing it spoils nothing. */
  async #stand(follower: Follower): Promise<boolean> {
    const { log, models } = this.world;
    const { replica } = follower;
    await models.projected.reach(replica.head.position);
    const events = electionAfter(replica.head, this.#id, this.address, this.clock.notBefore(replica.timeMs));
    if (this.#closed || !(await log.append(replica.head, events)).won) return false;
    await this.#catchUp();
    // Retry keys are looked up in the read models.
    await models.projected.reach(replica.head.position);
    if (this.#closed || replica.writer?.id !== this.#id) return false;
    follower.stop();
    this.#following = undefined;
    this.#begin(replica);
    return true;
  }

  #begin({ state, head, timeMs }: Replica): void {
    const { logger, election } = this.world;
    const term: Term = new Term(
      { ...this.world, now: this.clock.now },
      {
        ...{ state, head, timeMs },
        onCommit: (entries) => this.emit("commit", entries),
        onEnd: (err) => {
          if (this.#term !== term) return;
          this.#term = undefined;
          logger.warn({ err }, "stopped writing");
          if (isFatal(err) || err instanceof LogUnavailable) this.#setTrouble(err);
          this.emit("reset");
          this.emit("change");
          this.#alarm.ring();
        },
      },
    );
    this.#term = term;
    this.#setTrouble(undefined);
    if (election) logger.info({ position: head.position }, "writing");
    // Sets off the chores.
    term.execute(SYSTEM, () => record([])).catch(ignore);
    this.emit("ready");
    this.emit("change");
  }
}
