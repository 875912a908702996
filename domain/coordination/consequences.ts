import {
  type BarrierEnded,
  BarrierKind,
  type Blame,
  type CoordinationEvent,
  type TaskError,
  type TasksFailed,
  Trouble,
} from "../../gen/muster/v1/coordination_pb.js";
import type { Draft } from "../decision.js";
import { blamesFor, rootCause } from "./blame.js";
import { blameOn, coordinationEvent, Status } from "./events.js";
import { endCoordinator } from "./lifecycle.js";
import { barrierKey, type Round, taskNames } from "./names.js";
import { breakage, failRound, passIfFull } from "./rounds.js";
import { type Barrier, type Coordinator, type Coordinators, isTolerated, taskOf } from "./state.js";

function propagation(
  coordinator: Coordinator,
  error: TaskError,
  own: Blame,
  nowMs: number,
  toAll = false,
): Draft[] {
  const { id, config, failure, polled } = coordinator;
  if (failure) return [];
  const failsAll = toAll || !(config.pollForErrorFromServiceAtStartup && polled);
  // JAX takes a poll that ends with CANCELLED for a clean shutdown.
  const code = error.code === Status.CANCELLED ? Status.ABORTED : error.code;
  const value = { error: { ...error, code }, blame: rootCause(coordinator, own, nowMs), failsAll };
  return [coordinationEvent(id, { case: "errorPropagated", value })];
}

function settleRound(coordinator: Coordinator, barrier: Barrier): Draft[] {
  const error = breakage(coordinator, barrier);
  if (!error) return passIfFull(coordinator, barrier);
  // A stop is nobody's fault, so whoever was being waited for is worth knowing.
  const isStop = coordinator.failure?.blame.trouble === Trouble.STOPPED;
  return [failRound(coordinator, barrier, error, isStop ? blamesFor(coordinator, barrier) : [])];
}

function settleAll(coordinator: Coordinator): Draft[] {
  const { barriers, run, tally, tasks } = coordinator;
  if (!run && tally.left === tasks.length) return endCoordinator(coordinator);
  return [...barriers.values()].flatMap((barrier) => settleRound(coordinator, barrier));
}

function afterFailure(coordinator: Coordinator, { blame, error }: TasksFailed, nowMs: number): Draft[] {
  const spreads = blame?.tasks.some((task) => coordinator.run || !isTolerated(taskOf(coordinator, task)));
  const propagated = spreads && blame && error ? propagation(coordinator, error, blame, nowMs) : [];
  return propagated.length > 0 ? propagated : settleAll(coordinator);
}

/** Without all its tasks, a gang can neither start nor stop. */
function afterRound(
  coordinator: Coordinator,
  { round, error, blames }: BarrierEnded,
  nowMs: number,
): Draft[] {
  if (round?.kind !== BarrierKind.REGISTER && round?.kind !== BarrierKind.SHUTDOWN) return [];
  if (!error) return settleAll(coordinator);
  const gone = error.task === undefined ? [] : [error.task];
  const message = `${taskNames(coordinator.config, gone)} never started: it ended without registering`;
  return propagation(
    coordinator,
    error,
    blames[0] ?? blameOn(Trouble.NEVER_STARTED, gone, message),
    nowMs,
    true,
  );
}

/** What must follow one of a coordinator's events. */
export function consequences(
  coordinators: Coordinators,
  { coordinatorId, kind }: CoordinationEvent,
  nowMs: number,
): Draft[] {
  const coordinator = coordinators.get(coordinatorId);
  if (!coordinator) return [];
  const settle = (round: Round | undefined, how: typeof settleRound): Draft[] => {
    const barrier = round && coordinator.barriers.get(barrierKey(round));
    return barrier ? how(coordinator, barrier) : [];
  };
  switch (kind.case) {
    case "barrierOpened":
      return settle(kind.value.round, settleRound);
    case "taskRegistered":
    case "taskArrived":
      return settle(kind.value.round, passIfFull);
    case "tasksFailed":
      return afterFailure(coordinator, kind.value, nowMs);
    case "taskLeft":
    case "errorPropagated":
      return settleAll(coordinator);
    case "barrierEnded":
      return afterRound(coordinator, kind.value, nowMs);
    default:
      return [];
  }
}
