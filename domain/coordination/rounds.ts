import { BarrierKind, type Blame, type TaskError } from "../../gen/muster/v1/coordination_pb.js";
import type { Context, Decision, Draft } from "../decision.js";
import { answerOf, type Outcome, outcome, topicOf } from "./answers.js";
import { missingOf } from "./blame.js";
import { coordinationEvent, keyOf, recorded, Status, taskError } from "./events.js";
import { barrierKey, type Round, taskAt, titleOf, wireNames } from "./names.js";
import { type Barrier, type Coordinator, membersOf, taskOf } from "./state.js";

/** What a round is opened with, if it is not open. */
export interface Opening {
  readonly members: readonly number[];
  readonly timeoutMs: bigint | undefined;
}

export function endOf(context: Context, id: string, round: Round) {
  const kind = recorded(context, keyOf.round(id, round));
  return kind?.case === "barrierEnded" ? kind.value : undefined;
}

/** For a task that has arrived. */
export function roundOutcome(context: Context, id: string, round: Round, task: number): Outcome {
  const ended = endOf(context, id, round);
  return ended ? answerOf(ended) : { topic: topicOf.round(round), task };
}

/** The open round of a barrier that has no counter of its own, or else its next. */
export function currentRound(coordinator: Coordinator, kind: BarrierKind, name = ""): Round {
  const { barriers, rounds: counter, generation } = coordinator;
  return barriers.get(barrierKey({ kind, name }))?.round ?? { kind, name, counter, generation };
}

export function opening(
  { id, barriers }: Coordinator,
  round: Round,
  { members, timeoutMs }: Opening,
): Draft[] {
  if (barriers.has(barrierKey(round))) return [];
  return [
    coordinationEvent(id, { case: "barrierOpened", value: { round, members: [...members], timeoutMs } }),
  ];
}

export function arrival(
  coordinator: Coordinator,
  context: Context,
  { round, task, devices }: { round: Round; task: number; devices?: Uint8Array },
  ifNew: Opening,
): Decision<Outcome> {
  const { id, barriers } = coordinator;
  const wait = { topic: topicOf.round(round), task };
  if (barriers.get(barrierKey(round))?.arrived.has(task)) return outcome(wait);
  const value = { round, task, devices };
  const arrived = coordinationEvent(id, { case: "taskArrived", value }, keyOf.call(id, context));
  return outcome(wait, [...opening(coordinator, round, ifNew), arrived]);
}

function ending({ id }: Coordinator, { round, members }: Barrier, result: object): Draft {
  const value = { round, members: [...members], ...result };
  return coordinationEvent(id, { case: "barrierEnded", value }, keyOf.round(id, round));
}

export function failRound(
  coordinator: Coordinator,
  barrier: Barrier,
  error: TaskError,
  blames: readonly Blame[] = [],
): Draft {
  return ending(coordinator, barrier, { error, missing: missingOf(barrier), blames });
}

function devicesOf({ config }: Coordinator, { devices }: Barrier): Uint8Array {
  const listed = [...devices].map(([index, bytes]) => ({ ...taskAt(config, index), bytes }));
  listed.sort((a, b) => (a.job === b.job ? a.id - b.id : a.job < b.job ? -1 : 1));
  return new Uint8Array(Buffer.concat(listed.map(({ bytes }) => bytes)));
}

export function passIfFull(coordinator: Coordinator, barrier: Barrier): Draft[] {
  if (barrier.missing.size > 0) return [];
  if (barrier.round.kind !== BarrierKind.ALIVE) {
    return [ending(coordinator, barrier, { devices: devicesOf(coordinator, barrier) })];
  }
  const alive = membersOf(coordinator, barrier.members).filter(
    (index) => taskOf(coordinator, index).phase === "connected",
  );
  const incarnations = alive.map((index) => taskOf(coordinator, index).incarnation);
  return [ending(coordinator, barrier, { alive, incarnations })];
}

function willNotCome(coordinator: Coordinator, kind: BarrierKind, index: number): boolean {
  const { phase, recoverable, exited } = taskOf(coordinator, index);
  if (kind === BarrierKind.ALIVE || (recoverable && !exited && !coordinator.failure)) return false;
  if (phase === "failed") return true;
  if (kind === BarrierKind.REGISTER) return exited;
  return phase === "left" && kind !== BarrierKind.SHUTDOWN;
}

/** The error for a round with a member that will not come, and that member. */
export function breakage(coordinator: Coordinator, { round, members }: Barrier): TaskError | undefined {
  const { config, tally, failure } = coordinator;
  if (tally.failed + tally.left === 0) return undefined;
  const gone = membersOf(coordinator, members).filter((index) => willNotCome(coordinator, round.kind, index));
  const index = gone.find((each) => each === failure?.error.task) ?? gone[0];
  if (index === undefined) return undefined;
  const { error } = taskOf(coordinator, index);
  const why = error?.message ?? `${wireNames(config, [index])} has disconnected`;
  return taskError(Status.INTERNAL, `${titleOf(round)} failed: ${why}`, error ? error.task : index);
}

export function timeoutError(
  { config }: Coordinator,
  barrier: Barrier,
  [blame]: readonly Blame[],
): TaskError {
  const { round, arrived, missing, timeoutMs } = barrier;
  const [first] = arrived;
  const id = round.kind === BarrierKind.NAMED ? ` (${round.name.slice(0, 120)}::${round.counter})` : "";
  const message =
    `${titleOf(round)}${id} timed out after ${timeoutMs} ms: ${blame?.message}. ` +
    `${arrived.size} of ${arrived.size + missing.size} arrived` +
    (first === undefined ? "" : `, first ${wireNames(config, [first])}`) +
    `. Missing: ${wireNames(config, missingOf(barrier))}`;
  return taskError(round.kind === BarrierKind.SHUTDOWN ? Status.INTERNAL : Status.DEADLINE_EXCEEDED, message);
}
