import assert from "node:assert/strict";
import { create } from "@bufbuild/protobuf";
import {
  TfDataCompression,
  TfDataJobSpecSchema,
  TfDataSharding,
  TfDataSourceSchema,
  TfDataWorkerSpecSchema,
} from "../../../gen/muster/v1/tf_data_pb.js";
import type { Context, Decision } from "../../decision.js";
import type { Random, SimulatedArea } from "../../workflows/testing/area.js";
import { cleanUp, deleteDataset } from "../clean-up.js";
import { chooseCompression, type NewDataset, registerDataset } from "../datasets.js";
import { MAX_TASK_ID } from "../ids.js";
import { hearClient, joinIteration, releaseClient } from "../iterations.js";
import { getOrCreateJob } from "../jobs.js";
import { removeTask } from "../rounds.js";
import { confirmSplits, nextSplits, recoverSplits } from "../splits.js";
import { isStatic, jobKey, type Pool, partOf, poolOf } from "../state.js";
import { completeTasks, dropWorkers, hearWorker } from "../workers.js";

const ADDRESSES = ["a:1", "b:1", "b:2", "b:3"];
const WORKER_LIST = ["a:1", "b:%port%", "b:%port%"];

/** With a source of each size. */
export function newDataset(counts: readonly number[], fields: Partial<NewDataset> = {}): NewDataset {
  return {
    ...{ graphHash: `graph of ${counts}`, graphBytes: 1, elementSpecHash: "", unsplittable: "" },
    ...{ compression: TfDataCompression.SNAPPY, cardinality: -2n },
    sources: counts.map((count) =>
      create(TfDataSourceSchema, { op: "RangeDataset", step: 1n, count: BigInt(count) }),
    ),
    ...fields,
  };
}

function command(pool: Pool, context: Context, random: Random): Decision<unknown> {
  const datasetId = random.pick(pool.datasets.keys()) ?? "none";
  const clientId = random.pick(pool.clients.keys()) ?? 0;
  const taskId = random.pick(pool.tasks.keys()) ?? 0;
  const address = random.pick(ADDRESSES) as string;
  const someTasks = () => new Set([...pool.tasks.keys(), 7].filter(() => random.chance(0.7)));
  const anyAlive = (ids: readonly number[]) => ids.length > 0 && random.chance(0.7);
  const rules = { allowLoss: random.chance(0.5), mayHaveReached: () => random.chance(0.7) };
  const newJob = () => {
    const sharding = random.pick([
      TfDataSharding.OFF,
      TfDataSharding.DYNAMIC,
      pool.legacy ? TfDataSharding.DYNAMIC : TfDataSharding.DATA,
    ]);
    const spec = {
      datasetId,
      sharding,
      name: random.pick(["", "x", "y"]),
      consumers: random.pick([0, 0, 1, 2]),
    };
    return getOrCreateJob(pool, context, create(TfDataJobSpecSchema, spec), anyAlive);
  };
  const register = () => {
    const named = !pool.legacy && random.chance(0.3) ? { datasetId: "named" } : {};
    return registerDataset(pool, context, newDataset([random.int(4), 2], named), anyAlive);
  };
  const join = () =>
    joinIteration(pool, context, {
      jobId: random.pick(pool.jobs.keys()) ?? 0,
      repetition: random.int(2),
      shardCount: WORKER_LIST.length,
      anyAlive,
    });
  const beat = () =>
    hearWorker(
      pool,
      context,
      {
        worker: create(TfDataWorkerSpecSchema, { address, tags: random.chance(0.1) ? ["COLOCATED"] : [] }),
        ...{ held: someTasks(), workerList: pool.legacy ? [] : WORKER_LIST },
      },
      rules,
    );
  const split = () =>
    nextSplits(
      pool,
      {
        iterationId: random.pick(pool.iterations.keys()) ?? 0,
        provider: random.int(2),
        repetition: random.int(3),
      },
      random.chance(0.5)
        ? { count: 1 + random.int(3), sentThrough: 0 }
        : { relayed: ["r", "s"].map((relay) => ({ relay, call: 1 + random.int(9) })) },
    );
  const read = () =>
    hearClient(pool, clientId, { current: random.int(3), blocked: random.pick([undefined, 1, 3]) });
  const rare = [
    register,
    () => chooseCompression(pool, datasetId, random.chance(0.5)),
    () => deleteDataset(pool, datasetId),
    () =>
      removeTask(
        pool,
        pool.tasks.get(taskId)?.iteration.job.spec.consumers ? taskId : 0,
        random.chance(0.5),
        rules,
      ),
    () =>
      dropWorkers(
        pool,
        new Map(ADDRESSES.filter(() => random.chance(0.4)).map((it) => [it, context.nowMs])),
        rules,
      ),
    () => recoverSplits(pool, { through: random.int(pool.ids.lastRun + 1), exactIn: pool.ids.term }, false),
    () => confirmSplits(pool, pool.ids.lastRun),
    () => sweep(pool, context, random.pick([0, Number.POSITIVE_INFINITY]) as number, () => random.int(2) - 1),
  ];
  const common = [newJob, join, beat, split, split, split, read, read];
  const ending = [() => completeTasks(pool, "", [taskId], rules), () => releaseClient(pool, clientId)];
  if (pool.datasets.size === 0) return register();
  return (random.pick(random.chance(0.15) ? rare : [...common, ...ending]) as () => Decision<unknown>)();
}

function sweep(pool: Pool, { nowMs }: Context, retentionMs: number, silenceOf: () => number): Decision<void> {
  return cleanUp(pool, { nowMs, retentionMs, silenceOf, clientTimeoutMs: 0, awakeMs: 0 });
}

function check(pool: Pool): void {
  const [jobs, iterations] = [[...pool.jobs.values()], [...pool.iterations.values()]];
  for (const dataset of pool.datasets.values()) {
    assert.equal(dataset.jobCount, jobs.filter((job) => job.dataset === dataset).length);
  }
  for (const job of jobs) {
    assert.equal(pool.datasets.get(job.spec.datasetId), job.dataset, "a job keeps its dataset");
  }
  for (const [key, job] of pool.namedJobs) assert(pool.jobs.get(job.id) === job && key === jobKey(job.spec));
  assert.equal(
    pool.tasks.size,
    iterations.reduce((sum, { tasks }) => sum + tasks.size, 0),
  );
  for (const iteration of iterations) {
    const { id, job, finished, clientCount, completedParts } = iteration;
    const tasks = [...iteration.tasks.values()];
    assert.equal(pool.jobs.get(job.id), job, "an iteration keeps its job");
    assert.equal(job.iterationIds.get(iteration.repetition), id);
    assert.equal(clientCount, [...pool.clients.values()].filter((it) => it.iterationId === id).length);
    assert(!finished || clientCount > 0, "a finished iteration goes with its last client");
    const awaited = tasks.filter(({ completed, pending }) => !completed && !pending);
    assert(
      finished || completedParts.size === 0 || awaited.length > 0,
      "an iteration with nothing to wait for ends",
    );
    const parts = tasks.map(({ worker, shard }) => partOf(worker.address, shard));
    assert.equal(new Set(parts).size, parts.length, "no part is produced twice at once");
    for (const [index, task] of tasks.entries()) {
      assert(task.id > 0 && task.id <= MAX_TASK_ID && pool.tasks.get(task.id) === task);
      assert.equal(
        task.completed,
        completedParts.has(parts[index] as string),
        "a completed part is not begun again",
      );
      assert.equal(task.shard !== undefined, isStatic(job));
      assert(task.pending || !tasks[index - 1]?.pending, "tasks are admitted in order");
      assert(
        finished || job.spec.consumers > 0 || pool.workers.has(task.worker.address),
        "a dropped worker has no task",
      );
    }
    for (const { source, position } of iteration.providers) assert(position <= (source.count ?? position));
  }
}

export const tfDataArea: SimulatedArea = {
  name: "tf-data",
  command: ({ tfData }, context, random) =>
    command(
      poolOf(tfData, { legacy: random.chance(0.25), owner: random.chance(0.25) ? "ada" : "" }),
      context,
      random,
    ),
  check({ tfData }) {
    for (const pool of tfData.pools.values()) check(pool);
  },
  finish({ tfData }, context) {
    return [...tfData.pools.values()]
      .flatMap((pool) => [
        dropWorkers(pool, new Map(ADDRESSES.map((address) => [address, context.nowMs])), {
          allowLoss: false,
          mayHaveReached: () => true,
        }),
        sweep(pool, context, 0, () => 0),
      ])
      .find(({ events }) => events.length > 0);
  },
};
