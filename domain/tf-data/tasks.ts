import {
  type TfDataJobSpec,
  type TfDataLossCause,
  type TfDataShard,
  TfDataSharding,
} from "../../gen/muster/v1/tf_data_pb.js";
import type { Draft } from "../decision.js";
import { tfDataEvent } from "./events.js";
import { lossText } from "./losses.js";
import { type Iteration, isStatic, type Pool, type Task, type Worker } from "./state.js";

const INFINITE = -1n;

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

/** What decides whether a loss fails an iteration. */
export interface LossRules {
  readonly allowLoss: boolean;
  /** False if the task is known never to have reached its worker. */
  mayHaveReached(taskId: number): boolean;
}

/** The first reason for each iteration that one decision fails. */
export type Failures = Map<Iteration, string>;

export function failing(
  pool: Pool,
  failures: Failures,
  { allowLoss }: Pick<LossRules, "allowLoss">,
): Draft[] {
  return [...(allowLoss ? [] : failures)]
    .filter(([{ failure }]) => !failure)
    .map(([{ id }, reason]) =>
      tfDataEvent(pool, "tfDataIterationFailed", { iterationId: BigInt(id), reason }),
    );
}

export function taskLost(
  pool: Pool,
  { id, iteration, worker, pending, completed }: Task,
  cause: TfDataLossCause,
  rules: LossRules,
  failures: Failures,
): Draft {
  const { job, providers, finished } = iteration;
  const wasAtWork = !pending && !completed && !finished && rules.mayHaveReached(id);
  const splitsLost = wasAtWork && providers.some(({ repetition, position }) => repetition + position > 0);
  // Of whole copies that have no end, none is the shorter for a worker's loss.
  const isEndless = job.spec.consumers > 0 || job.dataset.cardinality === INFINITE;
  const partLost = wasAtWork && job.begun && (isStatic(job) || (providers.length === 0 && !isEndless));
  if ((splitsLost || partLost) && !failures.has(iteration))
    failures.set(iteration, `worker ${worker.address} ${lossText(cause, splitsLost)}`);
  const value = { taskId: id, iterationId: BigInt(iteration.id), workerAddress: worker.address, cause };
  return tfDataEvent(pool, "tfDataTaskLost", { ...value, splitsLost });
}

/** Ends the tasks, and the iterations that are left with nothing to wait for. */
export function endTasks(
  pool: Pool,
  tasks: ReadonlySet<Task>,
  rules: LossRules,
  loss?: TfDataLossCause,
): Draft[] {
  const failures: Failures = new Map();
  const events = [...tasks].map((task) =>
    loss
      ? taskLost(pool, task, loss, rules, failures)
      : tfDataEvent(pool, "tfDataTaskCompleted", { taskId: task.id, iterationId: BigInt(task.iteration.id) }),
  );
  const endings: Draft[] = [];
  for (const iteration of new Set([...tasks].map(({ iteration }) => iteration))) {
    // Having lost every worker, it waits for new ones.
    if (iteration.finished || (loss && iteration.completedParts.size === 0)) continue;
    const all = [...iteration.tasks.values()];
    if (!all.every((task) => task.completed || task.pending || tasks.has(task))) continue;
    const missing = shortfallOf(iteration, loss ? [] : all.filter((task) => tasks.has(task)));
    if (missing && !failures.has(iteration)) failures.set(iteration, missing);
    endings.push(tfDataEvent(pool, "tfDataIterationEnded", { iterationId: BigInt(iteration.id) }));
  }
  return [...events, ...failing(pool, failures, rules), ...endings];
}

/** What an iteration that is about to end has left unread. */
function shortfallOf({ tasks, completedParts }: Iteration, completing: readonly Task[]): string | undefined {
  const count = [...tasks.values()][0]?.shard?.count ?? 0;
  const missing = count - completedParts.size - completing.length;
  if (missing <= 0) return undefined;
  return `${missing} of its ${count} shards had no worker: start all of --tf-data-workers first`;
}
