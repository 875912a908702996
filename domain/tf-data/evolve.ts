import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { TfDataEvent } from "../../gen/muster/v1/tf_data_events_pb.js";
import { TfDataLossCause } from "../../gen/muster/v1/tf_data_pb.js";
import {
  type Iteration,
  isStatic,
  jobKey,
  type Pool,
  partOf,
  poolOf,
  type Task,
  type TfData,
} from "./state.js";

type Kind = TfDataEvent["kind"];

const FIRST_PROPOSED_ROUND = 1;

export function evolveTfData(
  tfData: TfData,
  { legacy, kind }: TfDataEvent,
  time: Timestamp | undefined,
): void {
  const pool = poolOf(tfData, legacy);
  if (kind.case === "tfDataSplitIssued" || kind.case === "tfDataSplitsExhausted") {
    const provider = known(
      pool.iterations.get(Number(kind.value.iterationId))?.providers[kind.value.provider],
    );
    const issued = kind.case === "tfDataSplitIssued";
    provider.repetition = Number(kind.value.repetition) + (issued ? 0 : 1);
    provider.position = issued ? Number(kind.value.index) + 1 : 0;
    return;
  }
  const timeMs = time ? timestampMs(time) : 0;
  evolveCatalog(pool, kind, timeMs);
  evolveIterations(pool, kind, timeMs);
  evolveWorkers(pool, kind);
  evolveTasks(pool, kind);
}

export function noteNewWriter({ ids }: TfData): void {
  ids.taskInTerm = false;
}

function known<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new Error("a tf.data event names something that does not exist");
  return value;
}

function taken({ ids }: Pool, id: bigint | string): number {
  ids.last = Math.max(ids.last, Number(id));
  return Number(id);
}

function evolveCatalog(pool: Pool, kind: Kind, usedMs: number): void {
  switch (kind.case) {
    case "tfDataDatasetRegistered": {
      const { $typeName, elementSpec, ...dataset } = kind.value;
      if (!dataset.named) taken(pool, dataset.datasetId);
      pool.datasets.set(dataset.datasetId, {
        ...dataset,
        compressionDisabled: undefined,
        jobCount: 0,
        usedMs,
      });
      break;
    }
    case "tfDataCompressionChosen":
      known(pool.datasets.get(kind.value.datasetId)).compressionDisabled = kind.value.disabled;
      break;
    case "tfDataDatasetRemoved":
      pool.datasets.delete(kind.value.datasetId);
      break;
    case "tfDataJobCreated": {
      const spec = known(kind.value.spec);
      const dataset = known(pool.datasets.get(spec.datasetId));
      const job = { id: taken(pool, kind.value.jobId), spec, dataset, iterationIds: new Map(), usedMs };
      dataset.jobCount++;
      pool.jobs.set(job.id, job);
      if (spec.name) pool.namedJobs.set(jobKey(spec), job);
      break;
    }
    case "tfDataJobRemoved": {
      const job = known(pool.jobs.get(Number(kind.value.jobId)));
      job.dataset.jobCount--;
      job.dataset.usedMs = Math.max(job.dataset.usedMs, job.usedMs);
      pool.jobs.delete(job.id);
      pool.namedJobs.delete(jobKey(job.spec));
      break;
    }
  }
}

function evolveIterations(pool: Pool, kind: Kind, usedMs: number): void {
  switch (kind.case) {
    case "tfDataIterationStarted": {
      const id = taken(pool, kind.value.iterationId);
      const job = known(pool.jobs.get(Number(kind.value.jobId)));
      const repetition = Number(kind.value.repetition);
      const providers = kind.value.sources.map((source) => ({ source, repetition: 0, position: 0 }));
      const empty = { tasks: new Map(), completedParts: new Set<string>(), clientCount: 0, finished: false };
      job.iterationIds.set(repetition, id);
      pool.iterations.set(id, { id, job, repetition, providers, usedMs, ...empty });
      break;
    }
    case "tfDataIterationEnded": {
      const iteration = known(pool.iterations.get(Number(kind.value.iterationId)));
      iteration.finished = true;
      if (kind.value.abandoned) iteration.job.iterationIds.delete(iteration.repetition);
      forgetIfOver(pool, iteration);
      break;
    }
    case "tfDataClientJoined": {
      const iterationId = Number(kind.value.iterationId);
      pool.clients.set(taken(pool, kind.value.clientId), { iterationId, heard: false });
      countClient(pool, iterationId, 1, usedMs);
      break;
    }
    case "tfDataClientHeard":
      known(pool.clients.get(Number(kind.value.clientId))).heard = true;
      break;
    case "tfDataClientReleased": {
      const [clientId, iterationId] = [Number(kind.value.clientId), Number(kind.value.iterationId)];
      pool.clients.delete(clientId);
      for (const { pending } of pool.iterations.get(iterationId)?.tasks.values() ?? []) {
        pending?.acceptedBy.delete(clientId);
      }
      countClient(pool, iterationId, -1, usedMs);
      break;
    }
  }
}

function countClient(pool: Pool, iterationId: number, change: number, timeMs: number): void {
  const iteration = pool.iterations.get(iterationId);
  if (!iteration) return;
  iteration.clientCount += change;
  iteration.usedMs = timeMs;
  iteration.job.usedMs = timeMs;
  forgetIfOver(pool, iteration);
}

function forgetIfOver(pool: Pool, iteration: Iteration): void {
  if (!iteration.finished || iteration.clientCount > 0) return;
  for (const { id } of iteration.tasks.values()) pool.tasks.delete(id);
  pool.iterations.delete(iteration.id);
}

function evolveWorkers(pool: Pool, kind: Kind): void {
  switch (kind.case) {
    case "tfDataWorkerJoined": {
      const spec = known(kind.value.worker);
      pool.workers.set(spec.address, { spec, foreignTaskIds: new Set(kind.value.foreignTaskIds) });
      for (const { tasks } of pool.iterations.values()) {
        const task = tasks.get(spec.address);
        if (task) task.worker = spec;
      }
      break;
    }
    case "tfDataWorkerDropped":
      pool.workers.delete(kind.value.address);
      for (const { tasks } of pool.iterations.values()) {
        const task = tasks.get(kind.value.address);
        if (task?.completed) forgetTask(pool, task);
      }
      break;
  }
}

function evolveTasks(pool: Pool, kind: Kind): void {
  const named = ({ taskId }: { taskId: number }): Task => known(pool.tasks.get(taskId));
  switch (kind.case) {
    case "tfDataTaskCreated": {
      const { taskId: id, iterationId, workerAddress, pending } = kind.value;
      const iteration = known(pool.iterations.get(Number(iterationId)));
      const worker = known(pool.workers.get(workerAddress)).spec;
      const task: Task = {
        ...{ id, iteration, worker, completed: false },
        shard: isStatic(iteration.job) ? worker.shard : undefined,
        startingRound: pending ? FIRST_PROPOSED_ROUND : 0,
        pending: pending ? { failures: 0, acceptedBy: new Set() } : undefined,
      };
      pool.tasks.set(id, task);
      iteration.tasks.set(workerAddress, task);
      pool.ids.lastTask = id;
      pool.ids.taskInTerm = true;
      break;
    }
    case "tfDataTaskPostponed": {
      const task = named(kind.value);
      task.pending = { failures: known(task.pending).failures + 1, acceptedBy: new Set() };
      task.startingRound = Number(kind.value.round);
      break;
    }
    case "tfDataTaskAccepted":
      known(named(kind.value).pending).acceptedBy.add(Number(kind.value.clientId));
      break;
    case "tfDataTaskAdmitted":
      named(kind.value).pending = undefined;
      break;
    case "tfDataTaskCompleted": {
      const task = named(kind.value);
      task.completed = true;
      task.iteration.completedParts.add(partOf(task.worker.address, task.shard));
      break;
    }
    case "tfDataTaskLost":
      if (kind.value.cause !== TfDataLossCause.RESTARTED) forgetTask(pool, named(kind.value));
      break;
  }
}

function forgetTask(pool: Pool, task: Task): void {
  pool.tasks.delete(task.id);
  task.iteration.tasks.delete(task.worker.address);
}
