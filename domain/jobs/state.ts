import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Failure, JobState, PodStart } from "../../gen/muster/v1/run_pb.js";
import type { JobSpec, Outcome } from "../../gen/muster/v1/spec_pb.js";
import type { Tally } from "../capacity/resources.js";
import type { Allocation, Node } from "../capacity/state.js";
import type { Account, Ledger } from "./accounts.js";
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
  /** The short number of the newest job. A retry keeps its number. */
  lastNumber: number;
  /** Counts the jobs for which room has been kept. */
  keeps: number;
  /** The families that have deferred jobs. */
  readonly deferring: Set<Family>;
  /** The jobs that have a `beginMs`. */
  readonly early: Set<Job>;
  /** By id. */
  readonly staged: Map<string, StagedSubmission>;
}

/** A large submit or retry, from its first staged job until its last is admitted. */
export interface StagedSubmission {
  /** `spec` is whole, which that of `job` may not be. */
  readonly jobs: { readonly id: string; readonly job: JobSubmitted; readonly spec: JobSpec }[];
  readonly claims: Set<string>;
  accepted: (Record<"actor" | "tokenId" | "requestId", string> & { lastNumber: number }) | undefined;
  /** The index of the first job that has yet to be admitted. The rest is about those before it. */
  next: number;
  /** That of the last job. */
  array: { readonly id: string; readonly firstSequence: number; readonly jobIds: Set<string> } | undefined;
  readonly gangs: Map<string, Gang>;
}

/** Its ledger has what counts against its share and limits. */
export interface QueueState extends Ledger {
  config: Queue;
  readonly sets: Map<string, JobSet>;
  /** By `Gang.key`. */
  readonly gangs: Map<string, Gang>;
  readonly heaps: Map<HeapKey, ReadyHeap>;
  readonly accounts: Map<string, Account>;
  readonly heldByClass: Map<string, Tally>;
  /** The part of `held` that is being stopped. */
  readonly stopping: Tally;
}

export type HeapKey = Shape | Gang | Job | string;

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
  /** By owner, or under "" for everyone. Made when a job first waits for that part of the set. */
  readonly awaited: Map<string, AwaitedJobs>;
  /** By `Shape.key`. */
  families?: Map<string, Family>;
}

/** The jobs of one shape in one job set, and how their runs have fared. */
export interface Family {
  readonly sites: Map<string, Site>;
  /** The sites in which its latest runs failed quickly. */
  readonly failing: Set<Site>;
  readonly deferred: Set<Job>;
  /** Of jobs that had not failed before. */
  successes: number;
  /** Quick failures in sites where it has also succeeded. */
  ownFailures: number;
  heldDevices: number;
}

/** A device, or a node for pods with no device, as one family has found it. */
export interface Site {
  node: Node;
  readonly device: string;
  held: number;
  successes: number;
  allFailures: number;
  /** The rest is about its present streak of failures, which lasts while this is its `SiteRecord`'s era. */
  era: number;
  failures: number;
  longestMs: number;
  /** The ids of the jobs that failed here and get another run. */
  retried?: Set<string> | undefined;
  /** The sequence numbers of the jobs whose only run failed here. */
  lastChances?: number[] | undefined;
  /** Failures after which the same job succeeded elsewhere, and those after which a later sibling did. */
  selfWitnesses: number;
  siblingWitnesses: number;
}

/** The part of a job set that one owner, or everyone, has in it, with what waits for that part. */
export interface AwaitedJobs {
  readonly setName: string;
  /** Oldest first. */
  readonly jobs: Set<Job>;
  /** By rising `lastSequence`, so that a success releases only the front. */
  readonly waits: Set<Wait>;
  /** Those of `waits` that a failure would change, in the same order, so that it takes only the back. */
  readonly exposed: Wait[];
}

/** One dependency of one job. */
export interface Wait {
  readonly job: Job;
  /** A job's id, or part of a set. Undefined once the wait is over. */
  on: string | AwaitedJobs | undefined;
  /** Of a set, only the jobs up to this sequence number count. */
  readonly lastSequence: number;
  /** A wait for a failure becomes one for any outcome once it has seen a failure. */
  outcome: Outcome;
}

/** An array with a limit on how many of its members run at once. */
export interface JobArray {
  /** Its owner and the id that they chose. */
  readonly id: string;
  readonly maxRunning: number;
  running: number;
  members: number;
}

/** Several jobs that are placed as one. Its first member stands for it in a heap. */
export interface Gang {
  readonly id: string;
  readonly key: string;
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

/** What a further run counts against: after a failure, a lost node, a node's shutdown or fault, or a time limit. */
export type Allowance = "failures" | "losses" | "interruptions" | "resumes";

export interface Job {
  readonly id: string;
  readonly sequence: number;
  readonly set: JobSet;
  readonly account: Account;
  /** Replaced when its time limit is moved. */
  shape: Shape;
  readonly group: JobArray | Gang | undefined;
  priority: number;
  /** Its index in its heap, or -1. */
  heapIndex: number;
  /** Since when it has been ready to start. */
  readyMs: number;
  attempts: number;
  /** How many of its dependencies are still open. */
  waitingFor: number;
  run: Run | undefined;
  // Most jobs never get the fields below, each of which would take 8 MB of a million jobs.
  /** Set once room is kept for it: in which turn, and on which nodes if it has preempted others there. */
  kept?: { readonly serial: number; readonly nodes: readonly Node[] } | undefined;
  /** The names of the nodes on which its latest runs failed. */
  failedOn?: readonly string[];
  /** How many of its runs have used up each allowance. */
  spent?: Partial<Record<Allowance, number>>;
  waits?: Wait[] | undefined;
  /** The waits that name it by id. */
  dependents?: Wait[];
  fate?: Fate;
  isAside?: boolean;
  /** The user who holds it. */
  heldBy?: string | undefined;
  /** Its begin time, until that has come. */
  beginMs?: number | undefined;
  /** It keeps away from a GPU on which it has just failed. */
  isDeferred?: boolean;
}

export interface Run {
  readonly id: string;
  readonly firstRank: number;
  readonly worldSize: number;
  readonly pods: readonly RunPod[];
  readonly family: Family;
  idleWarnedMs?: number;
  /** How long its owner's earlier runs say that it will last; 0 if they do not. */
  readonly expectedMs: number;
  livePods: number;
  failedPods: number;
  stopping: boolean;
  /** When it was asked to stop; 0 until then. */
  stopMs: number;
  /** The first. */
  failure: Failure | undefined;
  /** Someone asked for the job to be queued again after this run. */
  requeue: boolean;
  /** How the run ends if its pods exit 0, since they were warned or told to leave. */
  cutShort: Failure | undefined;
  /** The first exit for which a node was to blame. */
  loss: Failure | undefined;
  leaderStart: PodStart | undefined;
}

export interface RunPod extends Allocation {
  readonly node: Node;
  /** When it started or, until then, was leased. */
  startMs: number;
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
    lastNumber: 0,
    keeps: 0,
    deferring: new Set(),
    early: new Set(),
    staged: new Map(),
  };
}

export function spentOf({ spent }: Job, allowance: Allowance): number {
  return spent?.[allowance] ?? 0;
}

export function gangOf({ group }: Job): Gang | undefined {
  return group && "size" in group ? group : undefined;
}

/** A name that a person chooses is theirs. No name has a NUL. */
export function ownedKey(owner: string, name: string): string {
  return `${owner}\0${name}`;
}

/** The owner's unfinished gang of that id, which 0.1.0 kept under the bare id. */
export function findGang({ gangs }: QueueState, owner: string, id: string): Gang | undefined {
  const shared = gangs.get(id);
  return shared?.members[0]?.shape.owner === owner ? shared : gangs.get(ownedKey(owner, id));
}

export function arrayOf({ group }: Job): JobArray | undefined {
  return group && "maxRunning" in group ? group : undefined;
}

/** The job and all that start and stop with it. */
export function membersOf(job: Job): readonly Job[] {
  return gangOf(job)?.members ?? [job];
}
