import { SYSTEM } from "../../../domain/access/caller.js";
import { coordinationEvent, type Kind } from "../../../domain/coordination/events.js";
import type { Coordinator } from "../../../domain/coordination/state.js";
import { expireRound, expireTasks, retireIfAbandoned } from "../../../domain/coordination/timeouts.js";
import { type Draft, record } from "../../../domain/decision.js";
import { Refusal } from "../../../domain/refusal.js";
import type { CoordinatorConfig } from "../../../gen/muster/v1/coordination_pb.js";
import type { Core } from "../../engine/core.js";
import { Deadlines } from "./deadlines.js";

const SWEEP_MS = 200;
/** A server that was frozen for longer has not been listening, and the time does not count against tasks. */
const LONGEST_STEP_MS = 1000;

function hearings(id: string, { heardAtMs, quiet }: Deadlines, tasks: Iterable<number>): Draft[] {
  const nowMs = Date.now();
  const hearings = [...tasks].map((task) => {
    const atMs = heardAtMs.get(task);
    const heardMsAgo = atMs === undefined ? undefined : Math.min(Math.max(nowMs - atMs, 0), 2 ** 32 - 1);
    return { task, heardMsAgo, quiet: quiet.has(task) };
  });
  return hearings.length > 0 ? [coordinationEvent(id, { case: "tasksHeard", value: { hearings } })] : [];
}

/** Keeps heartbeats in the writer's memory, and turns missed deadlines into commands. */
export class Heartbeats {
  readonly #watched = new Map<string, Deadlines>();
  #timer: NodeJS.Timeout | undefined;
  #clockMs = 0;
  #lastSweep = 0;

  constructor(private readonly core: Core) {}

  of(id: string): Deadlines | undefined {
    return this.#watched.get(id);
  }

  resume({ id, config, tasks, barriers }: Coordinator): void {
    const deadlines = this.#watch(id, config);
    for (const [index, { phase }] of tasks.entries()) if (phase === "connected") deadlines.expect(index);
    for (const { round, timeoutMs } of barriers.values()) deadlines.expectRound(round, timeoutMs);
  }

  notice(id: string, kind: Kind): void {
    if (kind.case === "coordinatorCreated" && kind.value.config) this.#watch(id, kind.value.config);
    const deadlines = this.#watched.get(id);
    if (!deadlines || kind.case === "tasksHeard") return;
    deadlines.notice(kind);
    if (kind.case !== "errorPropagated" && kind.case !== "coordinatorEnded") return;
    const heard = hearings(id, deadlines, deadlines.heardAtMs.keys());
    this.#report(this.core.engine.execute(SYSTEM, () => record(heard)));
    if (kind.case === "coordinatorEnded") this.#watched.delete(id);
  }

  clear(): void {
    this.#watched.clear();
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  readonly #now = (): number =>
    this.#clockMs + Math.min(performance.now() - this.#lastSweep, LONGEST_STEP_MS);

  #watch(id: string, config: CoordinatorConfig): Deadlines {
    if (!this.#timer) this.#lastSweep = performance.now();
    this.#timer ??= setInterval(() => this.#sweep(), SWEEP_MS).unref();
    const deadlines = this.#watched.get(id) ?? new Deadlines(config, this.#now);
    this.#watched.set(id, deadlines);
    return deadlines;
  }

  #sweep(): void {
    [this.#clockMs, this.#lastSweep] = [this.#now(), performance.now()];
    if (this.#watched.size === 0) this.clear();
    for (const [id, deadlines] of this.#watched) {
      const { rounds, overdue, changed, idle } = deadlines.takeDue();
      if (changed.length > 0) {
        this.#decide(id, ({ tasks }) =>
          hearings(
            id,
            deadlines,
            changed.filter((task) => tasks[task]?.phase === "connected"),
          ),
        );
      }
      if (overdue.length > 0)
        this.#decide(id, (coordinator) => expireTasks(coordinator, overdue, deadlines.hungUp));
      for (const round of rounds) this.#decide(id, (coordinator) => expireRound(coordinator, round));
      // What has just been decided starts another idle spell, in which its tasks may come back.
      if (idle && overdue.length + rounds.length === 0) this.#decide(id, retireIfAbandoned);
      else if (idle) deadlines.stir();
    }
  }

  #decide(id: string, decide: (coordinator: Coordinator) => Draft[]): void {
    this.#report(
      this.core.engine.execute(SYSTEM, ({ coordinators }) => {
        const coordinator = coordinators.get(id);
        return record(coordinator ? decide(coordinator) : []);
      }),
      id,
    );
  }

  /** A deadline that a busy engine could not record starts again. */
  #report(done: Promise<void>, id?: string): void {
    done.catch((err: unknown) => {
      if (!(err instanceof Refusal))
        this.core.logger.error({ err }, "could not record a coordinator's timeout");
      else if (id) setTimeout(() => this.#retry(id), LONGEST_STEP_MS).unref();
    });
  }

  #retry(id: string): void {
    if (!this.#watched.has(id)) return;
    this.#decide(id, (coordinator) => {
      this.resume(coordinator);
      return [];
    });
  }
}
