import type { TfDataDatasetRegistered } from "../../gen/muster/v1/tf_data_events_pb.js";
import {
  type TfDataJobSpec,
  type TfDataShard,
  TfDataSharding,
  type TfDataSource,
  type TfDataWorkerSpec,
} from "../../gen/muster/v1/tf_data_pb.js";
import { Refusal } from "../refusal.js";

/** Of datasets, of jobs, of iterations, of clients and of workers, for each protocol. */
const MAX_LIVE = 100_000;

export interface TfData {
  readonly current: Pool;
  readonly legacy: Pool;
  readonly ids: Ids;
}

export interface Ids {
  /** Of a dataset, job, iteration or client. */
  last: number;
  lastTask: number;
  /** Whether the present writer has created a task yet. */
  taskInTerm: boolean;
}

/** All that belongs to one protocol. */
export interface Pool {
  readonly legacy: boolean;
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
  usedMs: number;
}

export interface Job {
  readonly id: number;
  readonly spec: TfDataJobSpec;
  readonly dataset: Dataset;
  /** The ids of its iterations, by repetition. One that the pool no longer has is finished. */
  readonly iterationIds: Map<number, number>;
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
  clientCount: number;
  finished: boolean;
  /** When a client last came or left. */
  usedMs: number;
}

export interface Provider {
  readonly source: TfDataSource;
  repetition: number;
  position: number;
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
  const ids = { last: 0, lastTask: 0, taskInTerm: false };
  const pool = (legacy: boolean): Pool => ({
    legacy,
    ids,
    workers: new Map(),
    datasets: new Map(),
    jobs: new Map(),
    namedJobs: new Map(),
    iterations: new Map(),
    clients: new Map(),
    tasks: new Map(),
  });
  return { current: pool(false), legacy: pool(true), ids };
}

export function poolOf(tfData: TfData, legacy: boolean): Pool {
  return legacy ? tfData.legacy : tfData.current;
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
