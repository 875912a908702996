import {
  type TfDataJobSpec,
  type TfDataLossCause,
  type TfDataShard,
  TfDataSharding,
} from "../../gen/muster/v1/tf_data_pb.js";
import type { Draft } from "../decision.js";
import { tfDataEvent } from "./events.js";
import { type Iteration, isStatic, type Pool, type Task, type Worker } from "./state.js";

/** What a worker is told of a task. */
export interface Assignment {
  readonly taskId: number;
  readonly iterationId: number;
  readonly workerAddress: string;
  readonly job: TfDataJobSpec;
  readonly graphHash: string;
  readonly graphBytes: number;
  readonly providerCount: number;
  readonly shard: TfDataShard | undefined;
}

type Pass = Pick<Iteration, "id" | "job">;

export function assignmentOf(
  taskId: number,
  { id, job }: Pass,
  workerAddress: string,
  shard: TfDataShard | undefined,
): Assignment {
  const { graphHash, graphBytes, sources } = job.dataset;
  const providerCount = job.spec.sharding === TfDataSharding.DYNAMIC ? sources.length : 0;
  return {
    taskId,
    iterationId: id,
    workerAddress,
    job: job.spec,
    graphHash,
    graphBytes,
    providerCount,
    shard,
  };
}

export function newTask(
  pool: Pool,
  taskId: number,
  iteration: Pass,
  { spec: { address, shard } }: Worker,
  pending: boolean,
): { readonly event: Draft; readonly assignment: Assignment } {
  const value = { taskId, iterationId: BigInt(iteration.id), workerAddress: address, pending };
  return {
    event: tfDataEvent(pool, "tfDataTaskCreated", value),
    assignment: assignmentOf(taskId, iteration, address, isStatic(iteration.job) ? shard : undefined),
  };
}

export function taskLost(
  pool: Pool,
  { id, iteration, worker, pending }: Task,
  cause: TfDataLossCause,
): Draft {
  const begun = iteration.providers.some(({ repetition, position }) => repetition + position > 0);
  const value = { taskId: id, iterationId: BigInt(iteration.id), workerAddress: worker.address, cause };
  return tfDataEvent(pool, "tfDataTaskLost", { ...value, splitsLost: begun && !pending });
}

/** Ends the tasks, and the iterations that are left with nothing to wait for. */
export function endTasks(pool: Pool, tasks: ReadonlySet<Task>, loss?: TfDataLossCause): Draft[] {
  const events = [...tasks].map((task) =>
    loss
      ? taskLost(pool, task, loss)
      : tfDataEvent(pool, "tfDataTaskCompleted", { taskId: task.id, iterationId: BigInt(task.iteration.id) }),
  );
  for (const iteration of new Set([...tasks].map(({ iteration }) => iteration))) {
    // Having lost every worker, it waits for new ones.
    if (iteration.finished || (loss && iteration.completedParts.size === 0)) continue;
    if ([...iteration.tasks.values()].every((task) => task.completed || task.pending || tasks.has(task))) {
      events.push(tfDataEvent(pool, "tfDataIterationEnded", { iterationId: BigInt(iteration.id) }));
    }
  }
  return events;
}
