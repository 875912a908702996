import { equals, toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import {
  TfDataLossCause,
  type TfDataWorkerSpec,
  TfDataWorkerSpecSchema,
} from "../../gen/muster/v1/tf_data_pb.js";
import { type Context, type Decision, type Draft, record } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkName } from "../text.js";
import { tfDataEvent } from "./events.js";
import { MAX_TASK_ID, taskIds } from "./ids.js";
import {
  type Iteration,
  isStatic,
  type Pool,
  partOf,
  requireRoom,
  type Task,
  type TfData,
  type Worker,
} from "./state.js";
import {
  type Assignment,
  assignmentOf,
  endTasks,
  type Failures,
  failing,
  type LossRules,
  newTask,
  taskLost,
} from "./tasks.js";
import { shardFor } from "./worker-list.js";

const MAX_ADDRESS_LENGTH = 300;
const MAX_SPEC_BYTES = 65_536;

export interface WorkerBeat {
  readonly worker: TfDataWorkerSpec;
  readonly held: ReadonlySet<number>;
  readonly workerList: readonly string[];
}

export interface WorkerOrders {
  readonly newTasks: readonly Assignment[];
  /** Of the tasks that it holds. It must delete the others. */
  readonly kept: ReadonlySet<number>;
}

export function hearWorker(
  pool: Pool,
  context: Context,
  beat: WorkerBeat,
  rules: LossRules,
): Decision<WorkerOrders> {
  const failures: Failures = new Map();
  const events: Draft[] = [];
  const worker = admit(pool, beat, events);
  const { address } = worker.spec;
  const taskId = taskIds(pool, context);
  const newTasks: Assignment[] = [];
  const kept = new Set<number>();
  for (const iteration of pool.iterations.values()) {
    const task = iteration.tasks.get(address);
    if (iteration.finished || task?.completed) continue;
    if (task && beat.held.has(task.id)) {
      kept.add(task.id);
    } else if (task) {
      if (rules.mayHaveReached(task.id))
        events.push(taskLost(pool, task, TfDataLossCause.RESTARTED, rules, failures));
      newTasks.push(assignmentOf(task.id, iteration, address, task.shard));
    } else if (hasWorkFor(iteration, worker.spec)) {
      const { event, assignment } = newTask(
        pool,
        taskId(worker),
        iteration,
        worker,
        iteration.job.spec.consumers > 0,
      );
      events.push(event);
      newTasks.push(assignment);
    }
  }
  return { events: [...events, ...failing(pool, failures, rules)], result: { newTasks, kept } };
}

/** The server hands a pool's graphs to its workers' addresses, so nobody may give another user's. */
export function requireOwnAddress({ pools }: TfData, pool: Pool, address: string): void {
  if (pool.workers.has(address)) return;
  for (const { workers, owner } of pools.values()) {
    if (owner === pool.owner || !workers.has(address)) continue;
    const advice = "choose another port, or wait until that worker has been dropped";
    throw new Refusal("wrong-state", `${quoted(address)} is the address of another user's worker; ${advice}`);
  }
}

function admit(pool: Pool, { worker, held, workerList }: WorkerBeat, events: Draft[]): Worker {
  checkName(worker.address, "worker_address", MAX_ADDRESS_LENGTH);
  const shard = shardFor(pool, workerList, worker.address);
  const spec = shard ? { ...worker, shard } : worker;
  const known = pool.workers.get(spec.address);
  if (known && equals(TfDataWorkerSpecSchema, known.spec, spec)) return known;
  if (!known) requireRoom(pool.workers, "workers");
  if (toBinary(TfDataWorkerSpecSchema, spec).length > MAX_SPEC_BYTES) {
    throw invalid("", `a worker's tags and transfer servers may take ${MAX_SPEC_BYTES} bytes`);
  }
  const foreignTaskIds = [...held].filter(
    (id) => id > 0 && id <= MAX_TASK_ID && pool.tasks.get(id)?.worker.address !== spec.address,
  );
  events.push(tfDataEvent(pool, "tfDataWorkerJoined", { worker: spec, foreignTaskIds }));
  return { spec, foreignTaskIds: new Set(foreignTaskIds) };
}

function hasWorkFor(
  { job, tasks, completedParts }: Iteration,
  { address, shard }: TfDataWorkerSpec,
): boolean {
  if (!isStatic(job)) return !completedParts.has(address);
  if (!shard || completedParts.has(partOf(address, shard))) return false;
  // Under an earlier list of workers, the iteration may be cut into another number of shards.
  return [...tasks.values()].every(
    (task) => task.shard?.count === shard.count && task.shard.index !== shard.index,
  );
}

/** An unknown task is passed over: a refusal would make the worker send the same report for ever. */
export function completeTasks(
  pool: Pool,
  address: string,
  ids: readonly number[],
  rules: LossRules,
): Decision<void> {
  const tasks = ids
    .flatMap((id) => pool.tasks.get(id) ?? [])
    .filter(
      (task) => !task.completed && !task.pending && (address === "" || address === task.worker.address),
    );
  return record(endTasks(pool, new Set(tasks), rules));
}

/** Takes when each was last heard, by address. */
export function dropWorkers(
  pool: Pool,
  silent: ReadonlyMap<string, number>,
  rules: LossRules,
): Decision<void> {
  const events: Draft[] = [];
  const lost = new Set<Task>();
  for (const [address, heardMs] of silent) {
    if (!pool.workers.has(address)) continue;
    events.push(
      tfDataEvent(pool, "tfDataWorkerDropped", { address, lastHeardTime: timestampFromMs(heardMs) }),
    );
    for (const { tasks, job, finished } of pool.iterations.values()) {
      const task = tasks.get(address);
      // Consumers that read in step give a task up together, in `removeTask`.
      if (task && !finished && !task.completed && (task.pending || job.spec.consumers === 0)) lost.add(task);
    }
  }
  return record([...events, ...endTasks(pool, lost, rules, TfDataLossCause.DROPPED)]);
}
