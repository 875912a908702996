import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Caller, SYSTEM } from "../../domain/access/caller.js";
import { type Draft, record } from "../../domain/decision.js";
import { type Entry, timeOf, UnknownEvent } from "../../domain/entry.js";
import { foundingEvents } from "../../domain/jobs/queues.js";
import { Refusal } from "../../domain/refusal.js";
import { createState, evolve, type State } from "../../domain/workflows/state.js";
import { LogDamaged, START } from "../log/log.js";
import { VERSION } from "../version.js";
import { entriesOf, replay } from "./replay.js";
import { type Decide, type Surroundings, Term } from "./term.js";

const RECOVERY_PAUSE_MS = 500;

export interface EngineEvents {
  /** These events are durable. A listener must not throw. */
  commit: [entries: readonly Entry[]];
  /** The state was dropped. What effects have in flight may rest on events that never counted. */
  reset: [];
  /** The engine writes again, from a state rebuilt from the log. */
  ready: [];
}

class Deposed extends Error {}

/** The one writer: it decides commands against its state and makes their events durable. */
export class Engine extends EventEmitter<EngineEvents> {
  /** Resolves if the engine has stopped for good. */
  readonly failed: Promise<Error>;
  #fail: (error: Error) => void = () => {};
  #term: Term | undefined;
  #closed = false;
  #writerId = "";

  constructor(
    private readonly world: Surroundings,
    private readonly address: string,
  ) {
    super();
    this.setMaxListeners(0);
    this.failed = new Promise((resolve) => {
      this.#fail = resolve;
    });
  }

  /** The last position that this writer has made durable. */
  get position(): number {
    return this.#term?.head.position ?? this.world.models.fed.position;
  }

  /** `decide` must not change the state, and its result must not point into it. */
  execute<Result>(caller: Caller, decide: Decide<Result>): Promise<Result> {
    if (this.#term) return this.#term.execute(caller, decide);
    const doing = this.#closed ? "stopping" : "catching up with its log; try again";
    return Promise.reject(new Refusal("unavailable", `the server is ${doing}`));
  }

  /** Looks at the state now, and answers once that state is known to be durable and current. */
  read<Result>(view: (state: State, nowMs: number) => Result): Promise<Result> {
    return this.execute(SYSTEM, (state, { nowMs }) => ({ events: [], result: view(state, nowMs) }));
  }

  /** Rebuilds the state from the log and stands as its writer. */
  async start(): Promise<void> {
    const state = createState();
    let [timeMs, wasWriter] = [0, false];
    const head = await replay(this.world.log, START, this.world.models, (commit) => {
      for (const { event } of entriesOf(commit)) {
        evolve(state, event);
        timeMs = timeOf(event);
        const elected = event.area.case === "writer" ? event.area.value.kind.value : undefined;
        if (elected?.writerId === this.#writerId) wasWriter = true;
        else if (elected && wasWriter)
          throw new Deposed(`The server at ${elected.address} has taken over this log`);
      }
    });
    if (this.#closed) return;
    const term: Term = new Term(this.world, {
      ...{ state, head, timeMs },
      onCommit: (entries) => this.emit("commit", entries),
      onEnd: (cause) => {
        if (this.#term === term) void this.#recover(cause);
      },
    });
    await term.execute(SYSTEM, (_, { newId }) => {
      this.#writerId ||= newId();
      return record([this.#election(), ...(head.position === 0 ? foundingEvents() : [])]);
    });
    this.#term = term;
    this.emit("ready");
  }

  async close(): Promise<void> {
    const term = this.#term;
    this.#closed = true;
    this.#term = undefined;
    await term?.execute(SYSTEM, () => record([])).catch(() => {});
    term?.end(new Refusal("unavailable", "the server is stopping"));
  }

  #election(): Draft {
    const value = { writerId: this.#writerId, address: this.address, version: VERSION };
    return { area: { case: "writer", value: { kind: { case: "writerElected", value } } } };
  }

  async #recover(cause: unknown): Promise<void> {
    this.#term = undefined;
    this.emit("reset");
    for (let err = cause; !this.#closed && !this.#term; ) {
      if (err instanceof LogDamaged || err instanceof UnknownEvent || err instanceof Deposed) {
        this.#fail(err);
        return;
      }
      this.world.logger.error({ err }, "dropped the uncommitted state; rebuilding it from the log");
      if (err !== cause) await sleep(RECOVERY_PAUSE_MS);
      err = await this.start().catch((error: unknown) => error);
    }
  }
}
