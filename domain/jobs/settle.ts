import { Cause, type Failure, JobState } from "../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../gen/muster/v1/spec_pb.js";
import type { Draft } from "../decision.js";
import { jobEvent } from "./events.js";
import { type Allowance, gangOf, type Job, type Run, spentOf } from "./state.js";

/** So that a job that takes its node down does not take them all. */
export const MAX_REQUEUES_AFTER_LOSS = 3;
/** Far more than a job meets by bad luck, and an end for one that fills each node's disk. */
export const MAX_REQUEUES_AFTER_INTERRUPTION = 20;

export function isLoss(cause: Cause): boolean {
  return cause === Cause.LOST || cause === Cause.EVICTED || cause === Cause.NODE_FAULT;
}

/** The count that another run after this cause uses up, if any. */
export function allowanceFor(job: Job, cause: Cause): Allowance | undefined {
  if (cause === Cause.PREEMPTED) return undefined;
  if (isLoss(cause)) return cause === Cause.LOST ? "losses" : "interruptions";
  return cause === Cause.DEADLINE && spentOf(job, "resumes") < job.shape.resumes ? "resumes" : "failures";
}

export function getsAnotherRun(job: Job, cause: Cause): boolean {
  const { requeue, retries } = job.shape;
  if (job.fate || gangOf(job)) return false;
  if (job.run?.requeue) return true;
  if (cause === Cause.CANNOT_START || cause === Cause.CANCELLED || cause === Cause.IDLE) return false;
  switch (allowanceFor(job, cause)) {
    case "losses":
      return requeue !== Requeue.NEVER && spentOf(job, "losses") < MAX_REQUEUES_AFTER_LOSS;
    case "interruptions":
      return requeue !== Requeue.NEVER && spentOf(job, "interruptions") < MAX_REQUEUES_AFTER_INTERRUPTION;
    case "resumes":
      return true;
    case "failures":
      return spentOf(job, "failures") < retries;
    case undefined:
      return requeue === Requeue.ALWAYS || requeue === Requeue.ONCE_STOPPED;
  }
}

/** Undefined if the run did its work. */
function failureOf({ failedPods, failure, cutShort, loss }: Run): Failure | undefined {
  // A rank fails as soon as its peer goes, often before the peer's node has said why.
  if (loss && (!failure || failure.cause === Cause.EXIT_CODE || failure.cause === Cause.GANG)) return loss;
  // An agent reports a pod that a stop has reached as failed, whatever its exit code. So these were done by then.
  const wasDone =
    failedPods === 0 && (failure?.cause === Cause.PREEMPTED || failure?.cause === Cause.EVICTED);
  return (wasDone && !cutShort ? undefined : failure) ?? cutShort;
}

function endRun(job: Job, run: Run): Draft[] {
  const failure = failureOf(run);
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
