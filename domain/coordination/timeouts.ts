import { Departure, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import type { Draft } from "../decision.js";
import { blamesFor } from "./blame.js";
import { Status } from "./events.js";
import { endCoordinator } from "./lifecycle.js";
import { barrierKey, type Round, roundKey } from "./names.js";
import { failRound, timeoutError } from "./rounds.js";
import { type Coordinator, taskOf } from "./state.js";
import { failTasks, leaving } from "./tasks.js";

export function expireRound(coordinator: Coordinator, round: Round): Draft[] {
  const barrier = coordinator.barriers.get(barrierKey(round));
  if (!barrier || roundKey(barrier.round) !== roundKey(round)) return [];
  const blames = blamesFor(coordinator, barrier);
  return [failRound(coordinator, barrier, timeoutError(coordinator, barrier, blames), blames)];
}

/** For tasks that have sent no heartbeat in time. `hungUp` has those whose connections have closed. */
export function expireTasks(
  coordinator: Coordinator,
  overdue: readonly number[],
  hungUp: ReadonlySet<number>,
): Draft[] {
  const { config } = coordinator;
  if (config.enableHealthCheck === false) return [];
  const silent = overdue.filter((task) => taskOf(coordinator, task).phase === "connected");
  if (config.agentDestructionWithoutShutdown) {
    return silent.map((task) => leaving(coordinator, task, Departure.SILENCE));
  }
  const noHeartbeat = `no heartbeat came for ${Number(config.heartbeatTimeoutInMs) / 1000} s`;
  const fail = (trouble: Trouble, tasks: number[], what: string): Draft[] =>
    tasks.length > 0
      ? [failTasks(coordinator, { tasks, trouble, code: Status.UNAVAILABLE, what, timedOut: true })]
      : [];
  return [
    ...fail(
      Trouble.KILLED,
      silent.filter((task) => hungUp.has(task)),
      `died or was killed: the connection closed, and ${noHeartbeat}`,
    ),
    ...fail(
      Trouble.SILENT,
      silent.filter((task) => !hungUp.has(task)),
      `fell silent: ${noHeartbeat}`,
    ),
  ];
}

/** For a coordinator where nothing has happened for a heartbeat timeout. It ends if all its tasks have gone. */
export function retireIfAbandoned(coordinator: Coordinator): Draft[] {
  const { run, tally, failure } = coordinator;
  const isExpected = tally.new > 0 && !failure;
  return run || isExpected || tally.connected + tally.registering > 0 ? [] : endCoordinator(coordinator);
}
