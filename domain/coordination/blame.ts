import {
  BarrierKind,
  type Blame,
  type CoordinatorConfig,
  Trouble,
} from "../../gen/muster/v1/coordination_pb.js";
import { blameOn } from "./events.js";
import { barrierKey, type Round, taskNames, titleOf } from "./names.js";
import { type Barrier, type Coordinator, taskOf } from "./state.js";

export const SHUTDOWN_KEY = barrierKey({ kind: BarrierKind.SHUTDOWN, name: "" });

const RAISED = "as a program does that has raised an exception";

/** A round that has not passed, and what is known of its members. */
export interface Scene {
  readonly config: CoordinatorConfig;
  readonly round: Round;
  readonly arrived: readonly number[];
  readonly missing: readonly number[];
  /** The missing may still come. */
  readonly isOpen?: boolean;
  hasRegistered(task: number): boolean;
  isShuttingDown(task: number): boolean;
}

/** Why a round has not passed, the likeliest cause first. */
export function explainMissing(scene: Scene): Blame[] {
  const { config, round, arrived, missing } = scene;
  const title = titleOf(round);
  const blame = (trouble: Trouble, tasks: readonly number[], what: string): Blame[] =>
    tasks.length > 0 ? [blameOn(trouble, tasks, `${taskNames(config, tasks)} ${what}`)] : [];
  const absent = missing.filter((task) => !scene.hasRegistered(task));
  const present = missing.filter((task) => scene.hasRegistered(task));
  const be = (tasks: readonly number[]): string =>
    (scene.isOpen ? ["is", "are"] : ["was", "were"])[Number(tasks.length > 1)] ?? "";
  const neverStarted = blame(
    Trouble.NEVER_STARTED,
    absent,
    scene.isOpen ? `${be(absent)} yet to register` : "never started, or never registered",
  );
  // Python's exit hook calls ShutdownTask, so a rank that has raised looks like the only punctual one.
  if (round.kind === BarrierKind.SHUTDOWN && arrived.length > 0 && arrived.length <= present.length) {
    return [...blame(Trouble.RAISED, arrived, `went to ${title} alone, ${RAISED}`), ...neverStarted];
  }
  const raised = present.filter((task) => scene.isShuttingDown(task));
  const late = present.filter((task) => !scene.isShuttingDown(task));
  return [
    ...blame(Trouble.RAISED, raised, `went to the shutdown barrier alone and not to ${title}, ${RAISED}`),
    ...neverStarted,
    ...blame(Trouble.LATE, late, `${be(late)} late for ${title}`),
  ];
}

export function missingOf({ missing }: Barrier): number[] {
  return [...missing].sort((a, b) => a - b);
}

export function blamesFor(coordinator: Coordinator, barrier: Barrier): Blame[] {
  const shutdown = coordinator.barriers.get(SHUTDOWN_KEY);
  return explainMissing({
    config: coordinator.config,
    round: barrier.round,
    arrived: [...barrier.arrived],
    missing: missingOf(barrier),
    hasRegistered: (task) => taskOf(coordinator, task).registrations > 0,
    isShuttingDown: (task) => shutdown?.arrived.has(task) ?? false,
  });
}

/** Ranks that die of a barrier's timeout are not at fault: the one that they waited for is. */
export function rootCause({ suspicion, run }: Coordinator, own: Blame, nowMs: number): Blame {
  if (!suspicion || suspicion.untilMs < nowMs) return own;
  if ([Trouble.EXITED, Trouble.RAISED, Trouble.LATE].includes(own.trouble)) return suspicion.blame;
  // Where no agent sees how a process ended, an exit looks like a kill.
  const vanished = !run && [Trouble.KILLED, Trouble.SILENT].includes(own.trouble);
  const suspects = new Set(suspicion.blame.tasks);
  return vanished && !own.tasks.some((task) => suspects.has(task)) ? suspicion.blame : own;
}
