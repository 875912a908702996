import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { parseQuantity } from "../domain/capacity/quantity.js";
import { GPU } from "../domain/capacity/resources.js";
import { build } from "../domain/wire/build.js";
import type { Event } from "../gen/muster/v1/event_pb.js";
import type { JobEnded, JobEvent, RunLeased } from "../gen/muster/v1/job_events_pb.js";
import { type Job, JobSchema, type Run, type RunPod, RunSchema } from "../gen/muster/v1/job_service_pb.js";
import { Cause, JobState, type Step } from "../gen/muster/v1/run_pb.js";
import { stateAfter } from "./jobs.js";

function newRun(
  { runId, attempt, nodes, firstRank, devices, holdings }: RunLeased,
  leaseTime: Event["time"],
): Run {
  const pods = nodes.map((node, pod) => ({
    node,
    rank: firstRank + pod,
    devices: devices[pod]?.ids,
    holds: holdings[pod]?.resources,
  }));
  return build(RunSchema, { id: runId, attempt, leaseTime, pods });
}

function gpusIn(quantity: string | undefined): number {
  return quantity ? Math.ceil(Number(parseQuantity(quantity)?.nanos ?? 0n) / 1e9) : 0;
}

function exitCodeOf(run: Run | undefined, { state, failure }: JobEnded): number | undefined {
  if (state === JobState.SUCCEEDED) return 0;
  if (failure?.pod === undefined || failure.cause === Cause.CANCELLED) return undefined;
  return run?.pods[failure.pod]?.exit?.exitCode;
}

/** A step's start or end may have been recorded twice. */
function noteStep({ steps }: Run, step: Step, time: Event["time"]): void {
  const known = steps.findLast(({ id }) => id === step.id);
  const end = { exitCode: step.exitCode, endTime: step.exitCode === undefined ? undefined : time };
  if (!known) steps.push({ ...step, ...end, startTime: time });
  else if (!known.endTime) Object.assign(known, end);
}

const msOf = (time: Event["time"]): number => (time ? timestampMs(time) : 0);

/** When its last pod ended, if the news of any came late. */
function lateEndOf({ pods }: Run): Event["time"] {
  if (!pods.some(({ exit }) => exit?.lateMs)) return undefined;
  return timestampFromMs(pods.reduce((last, { endTime }) => Math.max(last, msOf(endTime)), 0));
}

function endPod(job: Job, run: Run, pod: RunPod, exit: RunPod["exit"], time: Event["time"]): void {
  Object.assign(pod, { exit, endTime: time });
  if (!exit?.lateMs) return;
  const endMs = msOf(time) - exit.lateMs;
  pod.endTime = timestampFromMs(endMs);
  // A start that is recorded after the end came with it, and is as late.
  if (msOf(run.startTime) <= endMs) return;
  run.startTime = timestampFromMs(Math.max(msOf(run.leaseTime), endMs - exit.ranMs));
  job.startTime = run.startTime;
}

function applyToRun(job: Job, run: Run, kind: JobEvent["kind"], time: Event["time"]): void {
  if (kind.case === "runStopRequested") run.failure ??= kind.value.failure;
  if (kind.case === "runIdleWarned") run.idleWarning = kind.value.message;
  if (kind.case === "runEnded")
    Object.assign(run, { endTime: lateEndOf(run) ?? time, failure: kind.value.failure });
  if (kind.case === "stepRecorded" && kind.value.step) noteStep(run, kind.value.step, time);
  const pod = kind.value && "pod" in kind.value ? run.pods[kind.value.pod] : undefined;
  if (!pod) return;
  if (kind.case === "podAccepted") pod.accepted = true;
  if (kind.case === "podExited") endPod(job, run, pod, kind.value.exit, time);
  if (kind.case !== "podStarted") return;
  pod.start = kind.value.start;
  run.startTime ??= time;
  job.startTime = run.startTime;
}

/** Updates the job by its next event. */
export function applyToJob(job: Job, { area, time }: Event): void {
  if (area.case !== "jobs") return;
  const { jobId, kind } = area.value;
  const run = job.runs.at(-1);
  const wasQueued = job.state === JobState.QUEUED;
  job.state = stateAfter(job.state, kind);
  if (job.state === JobState.QUEUED && !wasQueued && job.submitTime) job.requeueTime = time;
  if (kind.case === "jobSubmitted") {
    const { queue, jobSet, owner, clientId, priority, spec } = kind.value;
    const pods = spec?.pods ?? [];
    Object.assign(job, { id: jobId, name: spec?.name ?? "", queue, jobSet, owner, clientId, priority, spec });
    Object.assign(job, {
      arrayIndex: spec?.array?.index,
      array: spec?.array,
      slurm: spec?.slurm,
      podCount: pods.length,
      requests: pods[0]?.requests ?? {},
      timeLimitSeconds: Math.max(0, ...pods.map(({ deadlineSeconds }) => deadlineSeconds)),
      gpus: pods.reduce((sum, { requests }) => sum + gpusIn(requests[GPU]), 0),
      submitTime: job.submitTime ?? time,
      endTime: undefined,
      failure: undefined,
      exitCode: undefined,
    });
  } else if (kind.case === "jobReprioritized") job.priority = kind.value.priority;
  else if (kind.case === "jobTimeLimitSet") job.timeLimitSeconds = kind.value.seconds;
  else if (kind.case === "runLeased") job.runs.push(newRun(kind.value, time));
  else if (kind.case === "jobEnded") {
    const endTime = (run && !wasQueued && lateEndOf(run)) || time;
    Object.assign(job, { endTime, failure: kind.value.failure, exitCode: exitCodeOf(run, kind.value) });
  } else if (run) applyToRun(job, run, kind, time);
}

/** The job, with its spec, as its events leave it. */
export function jobFrom(events: Iterable<Event>): Job {
  const job = build(JobSchema, {});
  for (const event of events) applyToJob(job, event);
  return job;
}
