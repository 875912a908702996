import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../gen/muster/v1/spec_pb.js";
import type { Draft } from "../decision.js";
import { jobEvent } from "./events.js";
import { gangOf, type Job, type Run } from "./state.js";

/** So that a job that takes its node down does not take them all. */
export const MAX_REQUEUES_AFTER_LOSS = 3;

export function isLoss(cause: Cause): boolean {
  return cause === Cause.LOST || cause === Cause.EVICTED;
}

function getsAnotherRun(job: Job, cause: Cause): boolean {
  const { requeue, retries } = job.shape;
  if (job.fate || gangOf(job) || cause === Cause.CANNOT_START || cause === Cause.CANCELLED) return false;
  if (isLoss(cause)) return requeue !== Requeue.NEVER && job.losses < MAX_REQUEUES_AFTER_LOSS;
  if (cause === Cause.PREEMPTED) return requeue === Requeue.ALWAYS;
  return job.failures < retries;
}

function endRun(job: Job, run: Run): Draft[] {
  // A run whose pods all succeeded before a preemption reached them has done its work.
  const finished = run.failedPods === 0 && run.failure?.cause === Cause.PREEMPTED;
  const failure = finished ? undefined : run.failure;
  const requeued = failure !== undefined && getsAnotherRun(job, failure.cause);
  const runEnded = jobEvent(job.id, { case: "runEnded", value: { runId: run.id, failure, requeued } });
  if (requeued) return [runEnded];
  const failedAs = failure?.cause === Cause.CANCELLED ? JobState.CANCELLED : JobState.FAILED;
  const ownEnd = { state: failure ? failedAs : JobState.SUCCEEDED, failure };
  // A pod's own failure says more than that its gang broke up.
  const keepsOwn = job.fate?.failure.cause === Cause.GANG && failure?.cause !== Cause.GANG;
  return [runEnded, jobEvent(job.id, { case: "jobEnded", value: keepsOwn ? ownEnd : (job.fate ?? ownEnd) })];
}

/** What follows from the job's present state: stopping its run, ending it, or nothing. */
export function settle(job: Job): Draft[] {
  const { run, fate } = job;
  if (!run) return fate ? [jobEvent(job.id, { case: "jobEnded", value: fate })] : [];
  if (run.livePods === 0) return endRun(job, run);
  const failure = run.failure ?? fate?.failure;
  if (!failure || run.stopping) return [];
  return [jobEvent(job.id, { case: "runStopRequested", value: { runId: run.id, failure } })];
}
