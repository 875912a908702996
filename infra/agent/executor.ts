import querystring from "node:querystring";
import { create } from "@bufbuild/protobuf";
import {
  type Assignment,
  type PodRef,
  PodRefSchema,
  type PodUse,
} from "../../gen/muster/v1/agent_service_pb.js";
import type { NodeSpec } from "../../gen/muster/v1/capacity_pb.js";
import { Cause, type PodExit, PodExitSchema, type PodStart } from "../../gen/muster/v1/run_pb.js";
import type { SignalScope } from "../../gen/muster/v1/spec_pb.js";
import type { SessionHost } from "./sessions.js";

export const NO_OUTPUT = "the node has no output of this run: it never started, or is too old";

/** Why a pod is being stopped, which becomes its exit's cause and message. */
export interface Stop {
  readonly cause: Cause;
  readonly message: string;
  readonly immediately: boolean;
  /** The server asked, and may start the job again once the exit is reported. */
  readonly mayRunAgain?: boolean;
}

export interface OutputPage {
  readonly chunks: { readonly data: Uint8Array; readonly stderr: boolean }[];
  readonly cursor: bigint;
  readonly complete: boolean;
  readonly truncated: boolean;
}

export interface Reading {
  /** With the cursor 0, start this many lines before the end. */
  readonly tailLines?: number;
  /** The reader is the one that an attached pod waits for. */
  readonly attached?: boolean;
}

/** What an executor tells the agent. `exited` comes once for each pod, and last. */
export interface ExecutorEvents {
  /** A pod left by an earlier agent, told before the executor is returned. */
  adopted(ref: PodRef): void;
  started(ref: PodRef, start: PodStart): void;
  exited(ref: PodRef, exit: PodExit): void;
  nodesChanged(): void;
}

/** Runs pods. The agent starts each at most once, stops it only before its exit and forgets it only after. */
export interface Executor {
  readonly sessions?: SessionHost;
  /** Set by the agent. An executor that samples its pods calls it. */
  onSamples?: ((pods: PodUse[]) => void) | undefined;
  nodes(): NodeSpec[];
  /** Never throws: a pod that cannot start exits with the reason. */
  start(assignment: Assignment): void;
  stop(ref: PodRef, stop: Stop): void;
  /** Throws the reason if the signal cannot be sent. */
  signal?(ref: PodRef, name: string, scope: SignalScope): void | Promise<void>;
  /** `seconds` count from the pod's start. May be repeated. */
  setDeadline?(ref: PodRef, seconds: number): void;
  forget(ref: PodRef): void;
  /** With nothing to give, waits for output, the pod's end or `patience`. Throws if there is no such output. */
  readOutput(ref: PodRef, cursor: bigint, patience: AbortSignal, reading?: Reading): Promise<OutputPage>;
  /** Leaves the pods running, for the next agent to adopt. */
  close(): Promise<void>;
}

export type OpenExecutor = (events: ExecutorEvents, agentId: string) => Promise<Executor>;

export type Environment = Record<string, string>;

/** Something that lives as long as a pod and is found through its environment. */
export interface PodHook {
  /**
   * Gives variables to add before the pod starts; a throw fails the pod with that message.
   * `uid` is the account in which the pod runs.
   * Called again when a new agent adopts the pod, with what the hooks gave the first time.
   */
  attach(assignment: Assignment, uid: number, earlier?: Environment): Promise<Environment>;
  /** May be called more than once, and for a pod that was never attached. */
  detach(ref: PodRef): void;
}

/** Names a pod in maps and as a file. */
export function podKey({ jobId, runId, pod }: PodRef): string {
  return `${encodeURIComponent(jobId)}.${encodeURIComponent(runId)}.${pod}`;
}

export function refOfKey(key: string): PodRef | undefined {
  const [, jobId, runId, pod] =
    /^([^.]+)\.([^.]+)\.(\d+)$/.exec(key)?.map((part) => querystring.unescape(part)) ?? [];
  return pod ? create(PodRefSchema, { jobId, runId, pod: Number(pod) }) : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function cannotStart(error: unknown): PodExit {
  return create(PodExitSchema, { cause: Cause.CANNOT_START, message: messageOf(error) });
}

export function stoppedBeforeStart({ cause, message }: Stop): PodExit {
  return create(PodExitSchema, { cause, message });
}
