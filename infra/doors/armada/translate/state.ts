import type { Job as LiveJob } from "../../../../domain/jobs/state.js";
import { invalid } from "../../../../domain/refusal.js";
import { JobState as ArmadaState } from "../../../../gen/armada/job_pb.js";
import { JobRunState } from "../../../../gen/armada/query_pb.js";
import type { Job, Run } from "../../../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../../../gen/muster/v1/run_pb.js";

type Stage = "queued" | "starting" | "running";

const STAGES: Partial<Record<ArmadaState, Stage>> = {
  [ArmadaState.SUBMITTED]: "queued",
  [ArmadaState.QUEUED]: "queued",
  [ArmadaState.LEASED]: "starting",
  [ArmadaState.PENDING]: "starting",
  [ArmadaState.RUNNING]: "running",
};

function stageOf({ run }: LiveJob): Stage {
  if (!run) return "queued";
  return run.pods.some(({ phase }) => phase === "started" || phase === "exited") ? "running" : "starting";
}

/** Selects the unfinished jobs that are in one of the states, or all of them if no state is given. */
export function inStates(states: readonly ArmadaState[], path: string): (job: LiveJob) => boolean {
  const stages = states.map((state) => {
    const stage = STAGES[state];
    if (!stage) throw invalid(path, `${ArmadaState[state] ?? state} is not a state of an unfinished job`);
    return stage;
  });
  return (job) => stages.length === 0 || stages.includes(stageOf(job));
}

function isAccepted(run: Run): boolean {
  return run.pods.some(({ accepted }) => accepted);
}

/** A job that is being stopped keeps the state that it had. */
export function jobStateOf({ state, failure, runs }: Job): ArmadaState {
  const run = runs.at(-1);
  if (state === JobState.SUCCEEDED) return ArmadaState.SUCCEEDED;
  if (state === JobState.CANCELLED) return ArmadaState.CANCELLED;
  if (state === JobState.HANDED_OVER) return ArmadaState.LEASED;
  if (state === JobState.FAILED)
    return failure?.cause === Cause.PREEMPTED ? ArmadaState.PREEMPTED : ArmadaState.FAILED;
  if (state === JobState.QUEUED || !run) return ArmadaState.QUEUED;
  if (run.startTime) return ArmadaState.RUNNING;
  return isAccepted(run) ? ArmadaState.PENDING : ArmadaState.LEASED;
}

const RUN_ENDS: Partial<Record<Cause, JobRunState>> = {
  [Cause.PREEMPTED]: JobRunState.RUN_STATE_PREEMPTED,
  [Cause.CANCELLED]: JobRunState.RUN_STATE_CANCELLED,
  [Cause.LOST]: JobRunState.RUN_STATE_LEASE_EXPIRED,
  [Cause.EVICTED]: JobRunState.RUNS_STATE_LEASE_RETURNED,
};

export function runStateOf(run: Run): JobRunState {
  if (run.endTime && !run.failure) return JobRunState.RUN_STATE_SUCCEEDED;
  if (run.endTime) return RUN_ENDS[run.failure?.cause ?? Cause.UNSPECIFIED] ?? JobRunState.RUN_STATE_FAILED;
  if (run.startTime) return JobRunState.RUN_STATE_RUNNING;
  return isAccepted(run) ? JobRunState.RUN_STATE_PENDING : JobRunState.RUN_STATE_LEASED;
}
