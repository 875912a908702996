import type { Job as LiveJob } from "../../../../domain/jobs/state.js";
import { invalid } from "../../../../domain/refusal.js";
import { JobState as ArmadaState } from "../../../../gen/armada/job_pb.js";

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
