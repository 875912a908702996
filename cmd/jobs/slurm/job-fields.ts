// What squeue, sacct and scontrol show of a job.
import { resolve } from "node:path";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { CPU, GPU, MEMORY, parseResources } from "../../../domain/capacity/resources.js";
import { foldHosts } from "../../../domain/jobs/host-list.js";
import { fillFileName } from "../../../domain/jobs/slurm.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import {
  type ExplainWaitsResponse,
  type Job,
  JobService,
  type Run,
} from "../../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { retrying } from "../../../infra/client/retry.js";
import { clockText, momentText } from "../../../infra/formats/slurm/values.js";

const SIGNAL_BASE = 128;
const LAST_SIGNAL = 64;
const MAX_WAITS = 1_000;
/** How long squeue can show a job after its end. */
export const MIN_JOB_AGE_SECONDS = 300;

export const STATE_CODES: Readonly<Record<string, string>> = {
  ...{ PENDING: "PD", RUNNING: "R", COMPLETING: "CG", COMPLETED: "CD", FAILED: "F", CANCELLED: "CA" },
  ...{ TIMEOUT: "TO", NODE_FAIL: "NF", PREEMPTED: "PR", OUT_OF_MEMORY: "OOM", REQUEUED: "RQ" },
  // No job has these, but filters name them.
  ...{ CONFIGURING: "CF", SUSPENDED: "S", STOPPED: "ST", BOOT_FAIL: "BF", DEADLINE: "DL", RESIZING: "RS" },
};

const ENDINGS: Partial<Record<Cause, string>> = {
  [Cause.DEADLINE]: "TIMEOUT",
  [Cause.OUT_OF_MEMORY]: "OUT_OF_MEMORY",
  [Cause.PREEMPTED]: "PREEMPTED",
  [Cause.LOST]: "NODE_FAIL",
  [Cause.EVICTED]: "NODE_FAIL",
  [Cause.NODE_FAULT]: "NODE_FAIL",
  [Cause.REQUEUED]: "REQUEUED",
};

const STATES: Partial<Record<JobState, string>> = {
  [JobState.QUEUED]: "PENDING",
  [JobState.LEASED]: "RUNNING",
  [JobState.RUNNING]: "RUNNING",
  [JobState.STOPPING]: "COMPLETING",
  [JobState.SUCCEEDED]: "COMPLETED",
  [JobState.CANCELLED]: "CANCELLED",
  // Its result is unknown, and no tool may take it for a success.
  [JobState.HANDED_OVER]: "REVOKED",
};

export function stateOf({ state, failure }: Job): string {
  return STATES[state] ?? ENDINGS[failure?.cause ?? Cause.UNSPECIFIED] ?? "FAILED";
}

/** Whether a job is in one of the named states. */
export function stateFilter(names: readonly string[] = ["all"]): (job: Job) => boolean {
  const states = names.map((text) => {
    const name = text.toUpperCase();
    const state =
      name === "ALL" ? name : Object.entries(STATE_CODES).find((forms) => forms.includes(name))?.[0];
    if (!state) throw invalid("", `Invalid job state specified: ${quoted(text)}`);
    return state;
  });
  return (job) => states.includes("ALL") || states.includes(stateOf(job));
}

/** Muster knows a death by signal N only as the code 128 + N. */
export function exitOf(exitCode = 0): { code: number; text: string } {
  const isSignal = exitCode > SIGNAL_BASE && exitCode <= SIGNAL_BASE + LAST_SIGNAL;
  return isSignal
    ? { code: 0, text: `0:${exitCode - SIGNAL_BASE}` }
    : { code: exitCode, text: `${exitCode}:0` };
}

/** A job that is queued again has none. */
export function runOf({ state, runs }: Job): Run | undefined {
  return state === JobState.QUEUED ? undefined : runs.at(-1);
}

export function restartsOf(job: Job): number {
  return job.runs.length - Number(!!runOf(job));
}

/** When it ended, or must. */
export function endOf(job: Job): Timestamp | undefined {
  const start = job.timeLimitSeconds > 0 ? runOf(job)?.startTime : undefined;
  return job.endTime ?? (start && { ...start, seconds: start.seconds + BigInt(job.timeLimitSeconds) });
}

export function nodesOf(job: Job): string[] {
  return [...new Set(runOf(job)?.pods.map(({ node }) => node?.name ?? ""))];
}

export const nodeListOf = (job: Job): string => foldHosts(nodesOf(job));

export function timeText(time: Timestamp | undefined, otherwise = "Unknown"): string {
  return time ? momentText(timestampMs(time)) : otherwise;
}

export function secondsOf(
  span: { startTime?: Timestamp | undefined; endTime?: Timestamp | undefined } = {},
): number {
  const { startTime, endTime } = span;
  return startTime
    ? Math.max(0, Number(endTime?.seconds ?? Math.floor(Date.now() / 1000)) - Number(startTime.seconds))
    : 0;
}

export function limitText({ timeLimitSeconds }: Job, isShort = false): string {
  return timeLimitSeconds ? clockText(timeLimitSeconds, isShort) : "UNLIMITED";
}

export function amountsOf(
  quantities: Readonly<Record<string, string>>,
): Record<"cpus" | "mebibytes" | "gpus", number> {
  const amounts = parseResources(quantities, "");
  const whole = (name: string, unit = 1): number => Math.ceil(Number(amounts.get(name) ?? 0n) / 1000 / unit);
  return { cpus: whole(CPU), mebibytes: whole(MEMORY, 2 ** 20), gpus: whole(GPU) };
}

export function tasksOf({ slurm, podCount }: Job): number {
  return slurm?.tasks.reduce((sum, tasks) => sum + tasks, 0) ?? podCount;
}

export function cpusOf(job: Job): number {
  const { cpus } = amountsOf(job.requests);
  return job.slurm && job.podCount > 1 ? tasksOf(job) * job.slurm.cpusPerTask : cpus * job.podCount;
}

/** In MiB, by pod. A job that names no amount holds a share of each node's, which is known once it is placed. */
function memoriesOf(job: Job): number[] {
  const pods = runOf(job)?.pods;
  return Array.from({ length: job.podCount }, (_, pod) => {
    const held = pods?.[pod]?.holds;
    return amountsOf(held?.[MEMORY] ? held : job.requests).mebibytes;
  });
}

export const leastMemoryOf = (job: Job): number => Math.min(...memoriesOf(job));
export const memoryOf = (job: Job): number => memoriesOf(job).reduce((sum, each) => sum + each, 0);

export function tresOf(job: Job): string {
  const mebibytes = memoryOf(job);
  const parts = [`cpu=${cpusOf(job)}`, mebibytes && `mem=${mebibytes}M`, `node=${job.podCount}`];
  return [...parts, job.gpus && `gres/gpu=${job.gpus}`].filter(Boolean).join();
}

export function fileOf(job: Job, stream: "output" | "error"): string {
  const { slurm } = job;
  if (!slurm?.output) return runOf(job)?.pods[0]?.start?.outputFile ?? "";
  const place = {
    number: job.number,
    name: job.name,
    array: job.array,
    user: slurm.user,
    node: nodesOf(job)[0] ?? "%N",
  };
  return resolve(slurm.workingDir, fillFileName(slurm[stream] || slurm.output, place));
}

const REASONS: Partial<Record<HoldKind, string>> = {
  [HoldKind.DEPENDENCY]: "Dependency",
  [HoldKind.CORDON]: "PartitionDown",
  [HoldKind.ARRAY_LIMIT]: "JobArrayTaskLimit",
  [HoldKind.QUEUE_LIMIT]: "AssocGrpLimit",
  [HoldKind.NO_NODE]: "ReqNodeNotAvail",
  [HoldKind.NO_ROOM]: "Resources",
  [HoldKind.ROOM_CLAIMED]: "Priority",
  [HoldKind.FAIR_SHARE]: "Priority",
  [HoldKind.RESERVATION]: "Reservation",
  [HoldKind.START_TIME]: "BeginTime",
  [HoldKind.HELD]: "JobHeldUser",
  [HoldKind.HELD_BY_OTHER]: "JobHeldAdmin",
  [HoldKind.RESTORED]: "JobHeldAdmin",
  [HoldKind.SET_ASIDE]: "JobHeldAdmin",
};
const FAILURES: Readonly<Record<string, string>> = {
  FAILED: "NonZeroExitCode",
  TIMEOUT: "TimeLimit",
  OUT_OF_MEMORY: "OutOfMemory",
  NODE_FAIL: "NodeDown",
};

export type Waits = Pick<ExplainWaitsResponse, "holds" | "startTimes">;
export const NO_WAITS: Waits = { holds: {}, startTimes: {} };

export async function waitsOf(connection: Connection, jobs: readonly Job[]): Promise<Waits> {
  const ids = jobs.filter(({ state }) => state === JobState.QUEUED).map(({ id }) => id);
  const calls: Promise<Waits>[] = [];
  for (let start = 0; start < ids.length; start += MAX_WAITS) {
    const jobIds = ids.slice(start, start + MAX_WAITS);
    calls.push(retrying(connection, () => connection.client(JobService).explainWaits({ jobIds })));
  }
  const parts = await Promise.all(calls);
  return {
    holds: Object.assign({}, ...parts.map(({ holds }) => holds)),
    startTimes: Object.assign({}, ...parts.map(({ startTimes }) => startTimes)),
  };
}

export function reasonOf(job: Job, { holds }: Waits): string {
  if (job.failure?.cause === Cause.DEPENDENCY) return "DependencyNeverSatisfied";
  if (job.failure?.cause === Cause.CANNOT_START) return "JobLaunchFailure";
  return REASONS[holds[job.id]?.kind ?? HoldKind.UNSPECIFIED] ?? FAILURES[stateOf(job)] ?? "None";
}
