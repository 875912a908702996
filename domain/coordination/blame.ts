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

const MAX_NAMED_BARRIERS = 3;
/** Each open round is held against so many others. */
export const MAX_COMPARED = 16;

/** A round that has not passed. */
export interface Gathering {
  readonly round: Round;
  readonly arrived: readonly number[];
  readonly missing: readonly number[];
}

/** One such round, and what is known of its members. */
export interface Scene extends Gathering {
  readonly config: CoordinatorConfig;
  /** Rounds that are open, at which its missing may be. */
  readonly open: readonly Gathering[];
  /** The missing may still come. */
  readonly isOpen?: boolean;
  hasRegistered(task: number): boolean;
  isShuttingDown(task: number): boolean;
}

/** The rounds that hold each other up, with the scene's own: each waits for a rank that is at the other. */
function deadlockOf(scene: Scene): Gathering[] {
  if (scene.round.kind !== BarrierKind.NAMED) return [];
  const [arrived, missing] = [new Set(scene.arrived), new Set(scene.missing)];
  const others = scene.open.filter(
    (other) =>
      other.round.kind === BarrierKind.NAMED &&
      other.arrived.some((task) => missing.has(task)) &&
      other.missing.some((task) => arrived.has(task)),
  );
  return others.length > 0 ? [scene, ...others] : [];
}

/** Those outside the largest group are to blame, or all if no group is the largest. Each round gives the same answer. */
function divergence({ config, isOpen }: Scene, deadlock: readonly Gathering[]): Blame[] {
  const [most, ...rest] = deadlock
    .map(({ round, arrived }) => ({ round, tasks: arrived.toSorted((a, b) => a - b) }))
    .sort((a, b) => b.tasks.length - a.tasks.length || (a.tasks[0] ?? 0) - (b.tasks[0] ?? 0));
  if (!most) return [];
  const isTie = most.tasks.length === rest[0]?.tasks.length;
  const odd = isTie ? [most, ...rest] : rest;
  const place = ({ round, tasks }: typeof most): string => `${taskNames(config, tasks)} at ${titleOf(round)}`;
  const more = odd.length > MAX_NAMED_BARRIERS ? [`others at ${odd.length - MAX_NAMED_BARRIERS} more`] : [];
  const places = [...odd.slice(0, MAX_NAMED_BARRIERS).map(place), ...more].join(", and ");
  const message = `the ranks ${isOpen ? "wait" : "waited"} at different barriers: ${places}${isTie ? "" : `, but ${place(most)}`}`;
  return [blameOn(Trouble.DIVERGED, [...new Set(odd.flatMap(({ tasks }) => tasks))], message)];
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
  const deadlock = deadlockOf(scene);
  const elsewhere = new Set(deadlock.flatMap(({ arrived }) => arrived));
  const late = present.filter((task) => !scene.isShuttingDown(task) && !elsewhere.has(task));
  return [
    ...divergence(scene, deadlock),
    ...blame(Trouble.RAISED, raised, `went to the shutdown barrier alone and not to ${title}, ${RAISED}`),
    ...neverStarted,
    ...blame(Trouble.LATE, late, `${be(late)} late for ${title}`),
  ];
}

export function missingOf({ missing }: Barrier): number[] {
  return [...missing].sort((a, b) => a - b);
}

function gatheringOf(barrier: Barrier): Gathering {
  return { round: barrier.round, arrived: [...barrier.arrived], missing: missingOf(barrier) };
}

export function blamesFor(coordinator: Coordinator, barrier: Barrier): Blame[] {
  const { barriers, config, suspicion } = coordinator;
  // The other round of a deadlock has timed out first, and its ranks have moved on.
  const earlier = barrier.round.kind === BarrierKind.NAMED && suspicion?.blame;
  const isOfThis = (task: number): boolean => barrier.arrived.has(task) || barrier.missing.has(task);
  if (earlier && earlier.trouble === Trouble.DIVERGED && earlier.tasks.some(isOfThis)) return [earlier];
  // Ranks that have parted are told by each round's first arrival, so that many open rounds cost little.
  const holdsUp = ({ arrived: [first] }: Barrier): boolean => barrier.missing.has(first ?? -1);
  const shutdown = barriers.get(SHUTDOWN_KEY);
  return explainMissing({
    ...gatheringOf(barrier),
    config,
    open: [...barriers.values()].filter(holdsUp).slice(0, MAX_COMPARED).map(gatheringOf),
    hasRegistered: (task) => taskOf(coordinator, task).registrations > 0,
    isShuttingDown: (task) => shutdown?.arrived.has(task) ?? false,
  });
}

/** Ranks that die of a barrier's timeout are not at fault: the one that they waited for is. */
export function rootCause({ suspicion, run }: Coordinator, own: Blame, nowMs: number): Blame {
  if (!suspicion || suspicion.untilMs < nowMs) return own;
  if ([Trouble.EXITED, Trouble.RAISED, Trouble.LATE, Trouble.DIVERGED].includes(own.trouble))
    return suspicion.blame;
  // Where no agent sees how a process ended, an exit looks like a kill.
  const vanished = !run && [Trouble.KILLED, Trouble.SILENT].includes(own.trouble);
  const suspects = new Set(suspicion.blame.tasks);
  return vanished && !own.tasks.some((task) => suspects.has(task)) ? suspicion.blame : own;
}
