import { TfDataSharding, type TfDataSource, type TfDataWorkerSpec } from "../../gen/muster/v1/tf_data_pb.js";
import { type Context, type Decision, record } from "../decision.js";
import { Refusal } from "../refusal.js";
import { tfDataEvent } from "./events.js";
import { nextId, taskIds } from "./ids.js";
import { createJob, requireJob, requireSplittable } from "./jobs.js";
import { type AnyAlive, supersededByRepetition } from "./reruns.js";
import { negotiate, type Rounds } from "./rounds.js";
import { type Client, isStatic, type Job, jobKey, type Pool, requireRoom } from "./state.js";
import { type Assignment, newTask } from "./tasks.js";

export interface Joining {
  readonly jobId: number;
  readonly repetition: number;
  /** How many workers the server lists for static sharding. */
  readonly shardCount: number;
  /** The chunks of each snapshot that has been listed, by its path. */
  readonly snapshots?: ReadonlyMap<string, string[]>;
  readonly anyAlive: AnyAlive;
}

export type Joined =
  | { readonly clientId: number; readonly newTasks: readonly Assignment[] }
  /** List these snapshots, and ask again. */
  | { readonly unlisted: readonly string[] }
  /** The job has been superseded: ask again, for this one. */
  | { readonly jobId: number };

/** Gives a trainer a new client id for an iteration, which it starts if need be. */
export function joinIteration(pool: Pool, context: Context, joining: Joining): Decision<Joined> {
  const job = requireJob(pool, joining.jobId);
  const successor = pool.namedJobs.get(jobKey(job.spec));
  if (successor && successor !== job) return { events: [], result: { jobId: successor.id } };
  const superseded = supersededByRepetition(pool, job, joining.repetition, joining.anyAlive);
  if (superseded.length > 0) {
    const { events, result: jobId } = createJob(pool, context, job.spec, superseded);
    return { events, result: { jobId } };
  }
  requireRoom(pool.clients, "clients");
  const id = nextId(pool, context);
  const joined = (clientId: number, iterationId: number) =>
    tfDataEvent(pool, "tfDataClientJoined", { clientId: BigInt(clientId), iterationId: BigInt(iterationId) });
  const existing = job.iterationIds.get(joining.repetition);
  if (existing) return { events: [joined(id, existing)], result: { clientId: id, newTasks: [] } };

  requireRoom(pool.iterations, "iterations");
  if (isStatic(job) && joining.shardCount === 0) {
    const policy = TfDataSharding[job.spec.sharding];
    throw new Refusal("not-found", `sharding policy ${policy} needs a server started with --tf-data-workers`);
  }
  const unlisted: string[] = [];
  const sources = sourcesOf(job).map((source) => {
    if (!source.snapshotPath) return source;
    const chunks = joining.snapshots?.get(source.snapshotPath);
    if (!chunks) unlisted.push(source.snapshotPath);
    return chunks ? { ...source, chunks, count: BigInt(chunks.length) } : source;
  });
  if (unlisted.length > 0) return { events: [], result: { unlisted } };

  const taskId = taskIds(pool, context);
  const tasks = [...pool.workers.values()]
    .filter(({ spec }) => !isStatic(job) || spec.shard?.count === joining.shardCount)
    .map((worker) => newTask(pool, taskId(worker), { id, job }, worker, false));
  const ids = { iterationId: BigInt(id), jobId: BigInt(job.id), repetition: BigInt(joining.repetition) };
  const started = tfDataEvent(pool, "tfDataIterationStarted", { ...ids, sources });
  return {
    events: [started, joined(id + 1, id), ...tasks.map(({ event }) => event)],
    result: { clientId: id + 1, newTasks: tasks.map(({ assignment }) => assignment) },
  };
}

function sourcesOf({ spec, dataset }: Job): TfDataSource[] {
  if (spec.sharding !== TfDataSharding.DYNAMIC) return [];
  requireSplittable(dataset);
  return dataset.sources;
}

function requireClient(pool: Pool, clientId: number): Client {
  const client = pool.clients.get(clientId);
  if (client) return client;
  const why = "it was released, or silent for too long, or the server has lost its log";
  throw new Refusal("not-found", `there is no tf.data client ${clientId}: ${why}`);
}

export function releaseClient(pool: Pool, clientId: number): Decision<void> {
  const { iterationId } = requireClient(pool, clientId);
  const value = { clientId: BigInt(clientId), iterationId: BigInt(iterationId) };
  return record([tfDataEvent(pool, "tfDataClientReleased", value)]);
}

/** What a trainer is told at each heartbeat. */
export interface Briefing {
  readonly iterationId: number;
  readonly finished: boolean;
  readonly tasks: readonly { taskId: number; worker: TfDataWorkerSpec; startingRound: number }[];
  /** A round that it must not start yet. */
  readonly blockRound: number | undefined;
  /** The error that it must get in place of all this. */
  readonly failure?: string;
}

export function hearClient(pool: Pool, clientId: number, rounds: Rounds): Decision<Briefing> {
  const { iterationId, heard } = requireClient(pool, clientId);
  const events = heard ? [] : [tfDataEvent(pool, "tfDataClientHeard", { clientId: BigInt(clientId) })];
  const iteration = pool.iterations.get(iterationId);
  if (!iteration)
    return { events, result: { iterationId, finished: true, tasks: [], blockRound: undefined } };
  const agreed = negotiate(pool, iteration, clientId, rounds);
  const { admitted, blockRound } = agreed.result;
  const tasks = [...iteration.tasks.values()].flatMap(({ id, worker, pending, startingRound }) => {
    if (id === admitted?.taskId) return [{ ...admitted, worker }];
    return pending ? [] : [{ taskId: id, worker, startingRound }];
  });
  return {
    events: [...events, ...agreed.events],
    result: { iterationId, finished: iteration.finished, tasks, blockRound, failure: iteration.failure },
  };
}
