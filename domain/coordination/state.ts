import type {
  Blame,
  CoordinatedRun,
  CoordinatorConfig,
  CoordinatorPort,
  TaskError,
} from "../../gen/muster/v1/coordination_pb.js";
import type { KeyStore } from "./key-store.js";
import type { Round } from "./names.js";

/** The coordinators that have not ended, by id. */
export type Coordinators = Map<string, Coordinator>;

export type Phase = "new" | "registering" | "connected" | "left" | "failed";

export interface Task {
  phase: Phase;
  incarnation: bigint;
  registrations: number;
  peer: string;
  /** Its job is in `recoverable_jobs`. */
  readonly inRecoverableJob: boolean;
  /** Barriers wait for it to come back. */
  recoverable: boolean;
  error: TaskError | undefined;
  timedOut: boolean;
  /** Its pod has ended. */
  exited: boolean;
  leftMs: number;
}

/** An open round. One that has ended is only in the log. */
export interface Barrier {
  readonly round: Round;
  /** In order. Empty means all tasks. */
  readonly members: readonly number[];
  readonly timeoutMs: number | undefined;
  readonly missing: Set<number>;
  /** In order of arrival. */
  readonly arrived: Set<number>;
  readonly devices: Map<number, Uint8Array>;
}

export interface Coordinator {
  readonly id: string;
  readonly config: CoordinatorConfig;
  readonly owner: string;
  readonly run: CoordinatedRun | undefined;
  readonly port: CoordinatorPort | undefined;
  readonly tasks: readonly Task[];
  readonly tally: Record<Phase, number>;
  readonly peers: Map<string, number>;
  /** By `barrierKey`. */
  readonly barriers: Map<string, Barrier>;
  keys: KeyStore;
  /** Counts changes in the tasks' states, for watches. */
  version: number;
  generation: number;
  /** Numbers the rounds of the barriers that have no counter of their own. */
  rounds: bigint;
  /** The register barrier has passed. */
  assembled: boolean;
  polled: boolean;
  /** The error that has been propagated. */
  failure: { readonly error: TaskError; readonly blame: Blame } | undefined;
  /** Who let a barrier time out, if none has passed since. */
  suspicion: { readonly blame: Blame; readonly untilMs: number } | undefined;
}

export function taskOf({ id, tasks }: Coordinator, index: number): Task {
  const task = tasks[index];
  if (!task) throw new Error(`coordinator ${id} has no task ${index}`);
  return task;
}

/** Its errors stay its own, a new incarnation may replace it, and it skips the shutdown barrier. */
export function isTolerated(task: Task): boolean {
  return task.recoverable || task.inRecoverableJob;
}

export function membersOf({ tasks }: Coordinator, members: readonly number[]): readonly number[] {
  return members.length > 0 ? members : [...tasks.keys()];
}

export function isMember(members: readonly number[], task: number): boolean {
  return members.length === 0 || members.includes(task);
}
