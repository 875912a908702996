// How the command line and the console speak of jobs.

import type { Explanation } from "../../../gen/muster/v1/explanation_pb.js";
import type { Job, Run, RunPod } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { type Dependency, Outcome } from "../../../gen/muster/v1/spec_pb.js";
import { durationText, msOf, timeText } from "../../support/time.js";
import { enumText } from "../../support/words.js";

const OUTCOMES = {
  [Outcome.UNSPECIFIED]: "",
  [Outcome.ANY]: " ends",
  [Outcome.FAILURE]: " fails",
  [Outcome.START]: " starts",
};

export function nameText({ name, arrayIndex }: Pick<Job, "name" | "arrayIndex">): string {
  return arrayIndex === undefined ? name : `${name}[${arrayIndex}]`;
}

export function limitText({ timeLimitSeconds }: Job): string {
  return timeLimitSeconds > 0 ? durationText(timeLimitSeconds * 1000).replace(".0s", "s") : "";
}

export function leftText({ timeLimitSeconds, runs }: Job, nowMs: number): string {
  const { startTime, endTime } = runs.at(-1) ?? {};
  return timeLimitSeconds > 0 && startTime && !endTime
    ? durationText(msOf(startTime) + timeLimitSeconds * 1000 - nowMs)
    : "";
}

export function dependencyText({ on, outcome }: Dependency): string {
  return `${on.case === "jobSet" ? `job set ${on.value.name}` : `job ${on.value}`}${OUTCOMES[outcome] ?? ""}`;
}

export function startText({ startTime, startIsKept }: Explanation): string {
  if (!startTime) return "";
  return startIsKept
    ? `by ${timeText(startTime)}, when the time limits of the running jobs leave it room`
    : `at about ${timeText(startTime)}, going by time limits and earlier runs`;
}

export function silentPods({ runs }: Job): RunPod[] {
  return runs.at(-1)?.pods.filter(({ outOfContact }) => outOfContact) ?? [];
}

/** What the agents have said about a run, such as where its ports are. */
export function runNotes(run: Run | undefined): string[] {
  const notes = run?.pods.flatMap(({ start }) => [
    ...(start?.notes ?? []),
    ...Object.entries(start?.addresses ?? {}).map(([port, address]) => `port ${port} is at ${address}`),
  ]);
  return [...new Set(notes), ...(run?.idleWarning ? [run.idleWarning] : [])];
}

/** Its state as listings give it. */
export function listedState(job: Job): string {
  return silentPods(job).length > 0 ? "out-of-contact" : enumText(JobState[job.state]);
}
