// In a coordinated read all consumers visit the tasks in the same order, one pass a round.
// So they must agree on the round in which a task joins, and on the one in which it leaves.
import { TfDataLossCause } from "../../gen/muster/v1/tf_data_pb.js";
import type { Decision, Draft } from "../decision.js";
import { invalid, Refusal } from "../refusal.js";
import { tfDataEvent } from "./events.js";
import type { Iteration, Pool } from "./state.js";
import { endTasks, type LossRules } from "./tasks.js";

const MAX_DOUBLINGS = 20;

export interface Rounds {
  readonly current?: number | undefined;
  /** The round before which the consumer has promised to wait. */
  readonly blocked?: number | undefined;
}

export interface Agreement {
  readonly admitted?: { readonly taskId: number; readonly startingRound: number };
  readonly blockRound: number | undefined;
}

/** Takes one consumer's heartbeat as its answer about the oldest pending task. */
export function negotiate(
  pool: Pool,
  { id, job, tasks, finished }: Iteration,
  clientId: number,
  { current = 0, blocked }: Rounds,
): Decision<Agreement> {
  const [task, next] = [...tasks.values()].filter(({ pending }) => pending);
  if (!task?.pending || finished) return { events: [], result: { blockRound: undefined } };
  const taskId = task.id;
  const events: Draft[] = [];
  const late = current >= task.startingRound;
  const round = late ? current + 2 ** Math.min(task.pending.failures + 1, MAX_DOUBLINGS) : task.startingRound;
  if (late) events.push(tfDataEvent(pool, "tfDataTaskPostponed", { taskId, round: BigInt(round) }));
  const acceptedBy = new Set(late ? [] : task.pending.acceptedBy);
  if (blocked !== undefined && blocked <= task.startingRound && !acceptedBy.has(clientId)) {
    acceptedBy.add(clientId);
    events.push(tfDataEvent(pool, "tfDataTaskAccepted", { taskId, clientId: BigInt(clientId) }));
  }
  if (acceptedBy.size < job.spec.consumers) return { events, result: { blockRound: round } };
  events.push(
    tfDataEvent(pool, "tfDataTaskAdmitted", { taskId, iterationId: BigInt(id), round: BigInt(round) }),
  );
  return { events, result: { admitted: { taskId, startingRound: round }, blockRound: next?.startingRound } };
}

/** How many consumers must ask for the task's removal, or undefined if it is gone. */
export function votersFor(pool: Pool, taskId: number, consumerIndex: number): number | undefined {
  const consumers = pool.tasks.get(taskId)?.iteration.job.spec.consumers;
  if (consumers === 0) throw new Refusal("wrong-state", `task ${taskId} is not part of a coordinated read`);
  if (consumers && consumerIndex >= consumers) {
    throw invalid("consumer_index", `is ${consumerIndex}, but the job has ${consumers} consumers`);
  }
  return consumers;
}

/**
 * Without the consent of all, a task goes only if its worker has been dropped: a step out of line is
 * better than waiting for ever. The result is whether the task is gone.
 */
export function removeTask(
  pool: Pool,
  taskId: number,
  unanimous: boolean,
  rules: LossRules,
): Decision<boolean> {
  const task = pool.tasks.get(taskId);
  if (!task) return { events: [], result: true };
  if (!unanimous && pool.workers.has(task.worker.address)) return { events: [], result: false };
  return { events: endTasks(pool, new Set([task]), rules, TfDataLossCause.UNREACHABLE), result: true };
}
