import type { TfDataDatasetRegistered } from "../../gen/muster/v1/tf_data_events_pb.js";
import {
  type TfDataJobSpec,
  type TfDataShard,
  TfDataSharding,
  type TfDataSource,
  type TfDataWorkerSpec,
} from "../../gen/muster/v1/tf_data_pb.js";
import type { Caller } from "../access/caller.js";
import { Refusal } from "../refusal.js";

/** Of datasets, of jobs, of iterations, of clients and of workers, in each pool. */
const MAX_LIVE = 100_000;

export interface TfData {
  /** By `poolKey`. */
  readonly pools: Map<string, Pool>;
  readonly ids: Ids;
}

export interface Ids {
  /** Of a dataset, job, iteration or client. */
  last: number;
  lastTask: number;
  /** Whether the present writer has created a task yet. */
  taskInTerm: boolean;
  /** How many writers the log has had. */
  term: number;
  /** The number of the last run of splits that was for the server's own port. */
  lastRun: number;
}

export interface PoolName {
  readonly legacy: boolean;
  /** Empty for the server's own ports and its admin token. */
  readonly owner: string;
}

/** All that one user has in one protocol. No name, worker or graph reaches from one pool into another. */
export interface Pool extends PoolName {
  readonly ids: Ids;
  readonly workers: Map<string, Worker>;
  readonly datasets: Map<string, Dataset>;
  readonly jobs: Map<number, Job>;
  /** By `jobKey`. */
  readonly namedJobs: Map<string, Job>;
  /** Those that run, and those that have finished and still have a client. */
  readonly iterations: Map<number, Iteration>;
  readonly clients: Map<number, Client>;
  readonly tasks: Map<number, Task>;
}

export interface Worker {
  readonly spec: TfDataWorkerSpec;
  readonly foreignTaskIds: ReadonlySet<number>;
}

/** Its graph and its element spec are in the read models. */
export interface Dataset extends Omit<TfDataDatasetRegistered, "$typeName" | "elementSpec"> {
  compressionDisabled: boolean | undefined;
  jobCount: number;
  /** Whether a trainer has begun to read it. */
  begun: boolean;
  usedMs: number;
}

export interface Job {
  readonly id: number;
  readonly spec: TfDataJobSpec;
  readonly dataset: Dataset;
  /** The ids of its iterations, by repetition. One that the pool no longer has is finished. */
  readonly iterationIds: Map<number, number>;
  /** The other datasets with which trainers have asked for it. */
  readonly copies: Set<string>;
  /** Whether a trainer has begun to read it. */
  begun: boolean;
  usedMs: number;
}

export interface Iteration {
  readonly id: number;
  readonly job: Job;
  readonly repetition: number;
  readonly providers: readonly Provider[];
  /** By worker address, oldest first. Coordinated reads rest on that order. */
  readonly tasks: Map<string, Task>;
  /** The `partOf` each task that has completed, which nobody must produce again. */
  readonly completedParts: Set<string>;
  /** Those that have asked it for splits, by their numbers. */
  readonly relays: Relay[];
  readonly relayNumbers: Map<string, number>;
  /** Runs of the server's own port that are not known to have been sent. */
  unsettled: OwnRun[];
  clientCount: number;
  finished: boolean;
  /** Why its trainers may have missed elements, if they may. */
  failure: string;
  /** When a client last came or left. */
  usedMs: number;
}

export interface Provider {
  readonly source: TfDataSource;
  repetition: number;
  position: number;
  /** Splits that were taken back. */
  spare: Run[];
}

/** Splits that follow each other in one repetition. */
export interface Run {
  readonly repetition: number;
  readonly index: number;
  readonly count: number;
}

export interface OwnRun extends Run {
  readonly provider: number;
  readonly number: number;
  readonly term: number;
}

/** A relay's latest calls for splits, and the index that each got. */
export interface Relay {
  readonly calls: number[];
  readonly indexes: number[];
  highestCall: number;
  /** The highest call that is no longer listed. */
  forgottenCall: number;
}

export interface Client {
  readonly iterationId: number;
  heard: boolean;
}

export interface Task {
  readonly id: number;
  readonly iteration: Iteration;
  worker: TfDataWorkerSpec;
  /** The worker's when the task was created, under static sharding. */
  readonly shard: TfDataShard | undefined;
  /** While the task is pending, the round that is proposed. */
  startingRound: number;
  pending: { failures: number; readonly acceptedBy: Set<number> } | undefined;
  completed: boolean;
}

export function createTfData(): TfData {
  return { pools: new Map(), ids: { last: 0, lastTask: 0, taskInTerm: false, term: 0, lastRun: 0 } };
}

export function poolKey({ legacy, owner }: PoolName): string {
  return `${Number(legacy)}${owner}`;
}

/** Whose pool a caller uses. Whoever can read the server's admin token is as good as the server. */
export function ownerFor({ user, role, tokenId }: Caller): string {
  return role === "admin" && !tokenId ? "" : user;
}

/** A pool that has had no event is made afresh, and only `evolve` keeps it. */
export function poolOf({ pools, ids }: TfData, name: PoolName): Pool {
  return (
    pools.get(poolKey(name)) ?? {
      ...{ legacy: name.legacy, owner: name.owner, ids },
      ...{ workers: new Map(), datasets: new Map(), jobs: new Map(), namedJobs: new Map() },
      ...{ iterations: new Map(), clients: new Map(), tasks: new Map() },
    }
  );
}

export function holdsItsName({ namedJobs }: Pool, job: Job): boolean {
  return namedJobs.get(jobKey(job.spec)) === job;
}

export function jobKey({ name, nameIndex }: TfDataJobSpec): string {
  return `${nameIndex}/${name}`;
}

export function isStatic({ spec }: Job): boolean {
  return spec.sharding >= TfDataSharding.FILE;
}

/** The part of an iteration that a worker produces. A static shard may pass to another address. */
export function partOf(address: string, shard: TfDataShard | undefined): string {
  return shard ? `shard ${shard.index}` : address;
}

export function requireRoom(live: { readonly size: number }, what: string): void {
  if (live.size >= MAX_LIVE) throw new Refusal("exhausted", `the dispatcher already has ${MAX_LIVE} ${what}`);
}

export function known<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new Error("a tf.data event names something that does not exist");
  return value;
}
