import { type Caller, SYSTEM } from "../../../domain/access/caller.js";
import { type Answer, POLL, wakingsOf } from "../../../domain/coordination/answers.js";
import { decideCall, type Origin, type TaskCall } from "../../../domain/coordination/calls.js";
import type { Coordinators } from "../../../domain/coordination/state.js";
import { type Draft, record } from "../../../domain/decision.js";
import type { Entry } from "../../../domain/entry.js";
import { Refusal } from "../../../domain/refusal.js";
import type { Core } from "../../engine/core.js";
import type { Cancellation, Target } from "../../relay/call.js";
import { CLIENT_LEFT } from "../../rpc/guards/call.js";
import { Heartbeats } from "./heartbeats.js";
import { CoordinatorPorts, type PortHosts } from "./ports.js";
import { type Waiter, Waiters } from "./waiters.js";

const RESUME_RETRY_MS = 1000;

function isArrival({ area }: Draft): boolean {
  const kind = area?.case === "coordination" ? area.value.kind?.case : undefined;
  return kind === "taskRegistered" || kind === "taskArrived";
}

/** The writer's side of every coordinator: waiting calls, deadlines and the server's own ports. */
export class CoordinatorHub {
  readonly ports: CoordinatorPorts;
  readonly #heartbeats: Heartbeats;
  readonly #waiters = new Map<string, Waiters>();
  #closed = false;

  constructor(
    private readonly core: Core,
    hosts: PortHosts,
    targetOf: (hub: CoordinatorHub) => Target,
  ) {
    this.#heartbeats = new Heartbeats(core);
    this.ports = new CoordinatorPorts(core, targetOf(this), hosts);
    core.engine.on("commit", (entries) => this.#notice(entries));
    core.engine.on("ready", () => this.#resume());
    core.engine.on("reset", () => this.#drop());
  }

  /** When this writer last heard each task, by the wall clock. */
  lastHeard(id: string): ReadonlyMap<number, number> | undefined {
    return this.#heartbeats.of(id)?.heardAtMs;
  }

  async call(caller: Caller, origin: Origin, call: TaskCall, cancellation: Cancellation): Promise<Answer> {
    for (;;) {
      const answer = await this.#decide(caller, origin, call, cancellation);
      if (answer) return answer;
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#drop();
    await this.ports.close();
  }

  /** A call starts to wait in the step that decides it, so it misses no event. */
  #decide(caller: Caller, origin: Origin, call: TaskCall, cancellation: Cancellation) {
    const id = origin.coordinatorId;
    return new Promise<Answer | undefined>((wake, reject) => {
      if (cancellation.reason) throw CLIENT_LEFT;
      if (this.#closed) throw new Refusal("unavailable", "the server is stopping");
      let waiter: Waiter | undefined;
      const giveUp = (error: unknown): void => {
        if (waiter) this.#waiters.get(id)?.remove(waiter);
        reject(error);
      };
      cancellation.listener = (reason) => {
        const hungUp = reason === "client" && waiter?.topic === POLL ? waiter.task : undefined;
        if (hungUp !== undefined) this.#heartbeats.of(id)?.hungUp.add(hungUp);
        giveUp(CLIENT_LEFT);
      };
      this.core.engine
        .execute(caller, ({ coordinators }, context) => {
          const { events, result } = decideCall(coordinators, context, origin, call);
          if (call.kind === "heartbeat") this.#hear(coordinators, id, call);
          if (!("topic" in result)) return { events, result };
          waiter = {
            topic: result.topic,
            task: result.task,
            requestId: caller.requestId ?? "",
            isRegistration: call.kind === "register",
            wake,
          };
          this.#waitersOn(id).add(waiter);
          // Otherwise a large gang would cost the log a sync for every few ranks.
          return { events, result: undefined, canWait: events.length > 0 && events.every(isArrival) };
        })
        .then((answer) => answer && wake(answer), giveUp);
    });
  }

  #hear(coordinators: Coordinators, id: string, from: { task: number; incarnation: bigint }): void {
    const task = coordinators.get(id)?.tasks[from.task];
    if (task?.phase === "connected" && task.incarnation === from.incarnation)
      this.#heartbeats.of(id)?.hear(from.task);
  }

  #waitersOn(id: string): Waiters {
    const waiters = this.#waiters.get(id) ?? new Waiters();
    this.#waiters.set(id, waiters);
    return waiters;
  }

  #notice(entries: readonly Entry[]): void {
    for (const { event } of entries) {
      if (event.area.case !== "coordination") continue;
      const { coordinatorId: id, kind } = event.area.value;
      const waiters = this.#waiters.get(id);
      this.#heartbeats.notice(id, kind);
      if (waiters) for (const waking of wakingsOf(kind)) waiters.wake(waking);
      if (kind.case !== "coordinatorEnded") continue;
      waiters?.decideAllAgain();
      this.#waiters.delete(id);
      this.ports.retire(id);
    }
  }

  #resume(): void {
    this.core.engine
      .execute(SYSTEM, ({ coordinators }) => {
        for (const coordinator of coordinators.values()) this.#heartbeats.resume(coordinator);
        this.ports.resume(coordinators);
        return record([]);
      })
      .catch(() => {
        if (this.core.engine.isWriter && !this.#closed)
          setTimeout(() => this.#resume(), RESUME_RETRY_MS).unref();
      });
  }

  /** Each waiting call is then refused as unavailable, and its relay sends it again. */
  #drop(): void {
    this.#heartbeats.clear();
    for (const waiters of this.#waiters.values()) waiters.decideAllAgain();
    this.#waiters.clear();
  }
}
