import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { TfDataEvent } from "../../gen/muster/v1/tf_data_events_pb.js";
import { TfDataLossCause } from "../../gen/muster/v1/tf_data_pb.js";
import { evolveSplits } from "./evolve-splits.js";
import {
  holdsItsName,
  type Iteration,
  isStatic,
  jobKey,
  known,
  type Pool,
  partOf,
  poolKey,
  poolOf,
  type Task,
  type TfData,
} from "./state.js";

type Kind = TfDataEvent["kind"];

const FIRST_PROPOSED_ROUND = 1;

export function evolveTfData(
  tfData: TfData,
  event: TfDataEvent,
  time: Timestamp | undefined,
  retryKey: string,
): void {
  const { kind } = event;
  const pool = poolOf(tfData, event);
  tfData.pools.set(poolKey(event), pool);
  evolveSplits(pool, kind, retryKey);
  const timeMs = time ? timestampMs(time) : 0;
  evolveCatalog(pool, kind, timeMs);
  evolveIterations(pool, kind, timeMs);
  evolveWorkers(pool, kind);
  evolveTasks(pool, kind);
}

export function noteNewWriter({ ids }: TfData): void {
  ids.taskInTerm = false;
  ids.term++;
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
        begun: false,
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
      const empty = { iterationIds: new Map(), copies: new Set<string>(), begun: false };
      const job = { id: taken(pool, kind.value.jobId), spec, dataset, usedMs, ...empty };
      dataset.jobCount++;
      pool.jobs.set(job.id, job);
      if (spec.name) pool.namedJobs.set(jobKey(spec), job);
      break;
    }
    case "tfDataJobShared":
      known(pool.jobs.get(Number(kind.value.jobId))).copies.add(kind.value.datasetId);
      break;
    case "tfDataJobSuperseded":
      pool.namedJobs.delete(jobKey(known(pool.jobs.get(Number(kind.value.jobId))).spec));
      break;
    case "tfDataJobRemoved": {
      const job = known(pool.jobs.get(Number(kind.value.jobId)));
      job.dataset.jobCount--;
      job.dataset.usedMs = Math.max(job.dataset.usedMs, job.usedMs);
      pool.jobs.delete(job.id);
      if (holdsItsName(pool, job)) pool.namedJobs.delete(jobKey(job.spec));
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
      const providers = kind.value.sources.map((source) => ({
        source,
        repetition: 0,
        position: 0,
        spare: [],
      }));
      const empty = {
        ...{
          tasks: new Map(),
          completedParts: new Set<string>(),
          clientCount: 0,
          finished: false,
          failure: "",
        },
        ...{ relays: [], relayNumbers: new Map(), unsettled: [] },
      };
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
    case "tfDataIterationFailed":
      known(pool.iterations.get(Number(kind.value.iterationId))).failure = kind.value.reason;
      break;
    case "tfDataClientJoined": {
      const iterationId = Number(kind.value.iterationId);
      pool.clients.set(taken(pool, kind.value.clientId), { iterationId, heard: false });
      countClient(pool, iterationId, 1, usedMs);
      break;
    }
    case "tfDataClientHeard": {
      const client = known(pool.clients.get(Number(kind.value.clientId)));
      const iteration = pool.iterations.get(client.iterationId);
      client.heard = true;
      if (!iteration) break;
      iteration.job.begun = true;
      iteration.job.dataset.begun = true;
      break;
    }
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
