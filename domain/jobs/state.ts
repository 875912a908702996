import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Failure, JobState, PodStart } from "../../gen/muster/v1/run_pb.js";
import type { Tally } from "../capacity/resources.js";
import type { Allocation, Node } from "../capacity/state.js";
import { builtInClasses, type ClassRule } from "./classes.js";
import type { Shape } from "./shape.js";

/** Queues and unfinished jobs. A job that has ended is only in the read models. */
export interface Jobs {
  readonly queues: Map<string, QueueState>;
  readonly classes: Map<string, ClassRule>;
  readonly byId: Map<string, Job>;
  readonly shapes: Map<string, Shape>;
  /** Jobs that another job's end has given a fate, and that have not yet been told. */
  readonly doomed: Set<Job>;
  /** The jobs that wait for the next writer. Some may have ended. */
  readonly asideIds: string[];
  submissions: number;
  /** Counts the changes after which the scheduler might decide otherwise. */
  revision: number;
}

export interface QueueState {
  config: Queue;
  readonly sets: Map<string, JobSet>;
  readonly gangs: Map<string, Gang>;
  readonly heaps: Map<HeapKey, ReadyHeap>;
  /** What counts against the queue's share and limits. */
  readonly held: Tally;
  readonly heldByClass: Map<string, Tally>;
  /** The part of `held` that is being stopped. */
  readonly stopping: Tally;
}

export type HeapKey = Shape | Gang | string;

/** Jobs that are ready and alike, as a heap: if the first cannot start, none can. */
export interface ReadyHeap {
  readonly queue: QueueState;
  readonly jobs: Job[];
}

export interface JobSet {
  readonly queue: QueueState;
  readonly name: string;
  /** Oldest first. */
  readonly jobs: Set<Job>;
  readonly arrays: Map<string, JobArray>;
  /** Each job here waits for the set's jobs up to a sequence number: those of one owner or, under "", all. */
  readonly waiters: Map<string, Map<Job, number>>;
}

/** An array with a limit on how many of its members run at once. */
export interface JobArray {
  readonly id: string;
  readonly maxRunning: number;
  running: number;
  members: number;
}

/** Several jobs that are placed as one. Its first member stands for it in a heap. */
export interface Gang {
  readonly id: string;
  readonly size: number;
  readonly uniformityLabel: string;
  readonly members: Job[];
  /** It has started or broken up, and takes no more members. */
  closed: boolean;
  broken: boolean;
  leaderStart: PodStart | undefined;
}

/** How a job will end, once its run has stopped. */
export interface Fate {
  readonly state: JobState;
  readonly failure: Failure;
}

export interface Job {
  readonly id: string;
  readonly sequence: number;
  readonly set: JobSet;
  readonly shape: Shape;
  readonly group: JobArray | Gang | undefined;
  priority: number;
  /** Its index in its heap, or -1. */
  heapIndex: number;
  attempts: number;
  /** Runs that used up a retry. */
  failures: number;
  losses: number;
  /** How many of its dependencies are still open. */
  waitingFor: number;
  dependents: Job[] | undefined;
  fate: Fate | undefined;
  run: Run | undefined;
  isAside?: boolean;
}

export interface Run {
  readonly id: string;
  readonly firstRank: number;
  readonly worldSize: number;
  readonly pods: readonly RunPod[];
  livePods: number;
  failedPods: number;
  stopping: boolean;
  /** The first. */
  failure: Failure | undefined;
  leaderStart: PodStart | undefined;
}

export interface RunPod extends Allocation {
  readonly node: Node;
  phase: "leased" | "accepted" | "started" | "exited";
}

export function createJobs(): Jobs {
  return {
    queues: new Map(),
    classes: builtInClasses(),
    byId: new Map(),
    shapes: new Map(),
    doomed: new Set(),
    asideIds: [],
    submissions: 0,
    revision: 0,
  };
}

export function gangOf({ group }: Job): Gang | undefined {
  return group && "size" in group ? group : undefined;
}

export function arrayOf({ group }: Job): JobArray | undefined {
  return group && "maxRunning" in group ? group : undefined;
}

/** The job and all that start and stop with it. */
export function membersOf(job: Job): readonly Job[] {
  return gangOf(job)?.members ?? [job];
}
