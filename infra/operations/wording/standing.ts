import { DEFAULT_GRACE_SECONDS } from "../../../domain/jobs/limits.js";
import { plural, secondsText, withCause } from "../../../domain/text.js";
import type { Prospect } from "../../../domain/workflows/silent-nodes.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { someNodes } from "./capacity.js";
import { plainLines } from "./tail.js";

/** One sentence on a job that is not waiting in its queue. */
export function standingOf({ state, failure, runs }: Job): string {
  const run = runs.at(-1);
  const pods = run?.pods ?? [];
  const nodesOf = (some: typeof pods): string => someNodes(some.flatMap(({ node }) => node ?? []));
  const unstarted = pods.filter(({ start }) => !start);
  const silent = pods.filter(({ outOfContact }) => outOfContact);
  if (silent.length > 0 && state !== JobState.STOPPING) return `It is out of contact on ${nodesOf(silent)}.`;
  switch (state) {
    case JobState.LEASED:
      return `It is placed on ${nodesOf(pods)}, and ${pods[0]?.accepted ? "being prepared there" : "not yet taken up"}.`;
    case JobState.RUNNING: {
      const late =
        unstarted.length > 0
          ? `; ${plural(unstarted.length, "rank")} on ${nodesOf(unstarted)} still to start`
          : "";
      return `It is running on ${nodesOf(pods)}${late}.`;
    }
    case JobState.STOPPING:
      return `It is being stopped on ${nodesOf(pods.filter(({ exit }) => !exit))}: ${run?.failure?.message}.`;
    case JobState.SUCCEEDED:
      return `It succeeded on ${nodesOf(pods)}.`;
    case JobState.FAILED:
      return `It failed: ${failure?.message}.`;
    case JobState.CANCELLED:
      return `It was ${withCause("cancelled", failure?.message)}.`;
    case JobState.HANDED_OVER:
      return "It was handed over to a cluster with its own scheduler, and its result is unknown.";
    default:
      return "It is in its queue.";
  }
}

/** When a run that has been stopped will be killed. */
export function killingOf({ state, spec }: Job, stoppedAgoMs: number | undefined): string[] {
  if (stoppedAgoMs === undefined || !spec) return [];
  const grace = Math.max(...spec.pods.map(({ graceSeconds = DEFAULT_GRACE_SECONDS }) => graceSeconds));
  const left = Math.ceil(grace - stoppedAgoMs / 1000);
  const what = state === JobState.STOPPING ? "What" : "It has reached its time limit. What";
  const when = left > 0 ? `gets SIGKILL in ${secondsText(left)},` : "was due for SIGKILL";
  return [`${what} outlives SIGTERM ${when} at the end of its grace period of ${secondsText(grace)}.`];
}

const PROSPECTS: Record<Prospect, string> = {
  "not-allowed": "Only a job with --requeue or --retries starts again meanwhile, after the lease.",
  "no-run-left": "It does not start again meanwhile, since it is to have no further run.",
  "most-are-silent":
    "It does not start again while most agents are silent, since the fault is then more likely the server's or the network's.",
  "after-lease": "It starts again after the lease, or a further lease after most agents were silent.",
};

/** What will become of a run that is out of contact. */
export function silenceOf({ runs, number }: Job, prospect: Prospect): string[] {
  const nodes = runs.at(-1)?.pods.flatMap(({ node, outOfContact }) => (outOfContact && node) || []) ?? [];
  if (nodes.length === 0) return [];
  return [
    `The agent of ${someNodes(nodes)} is not heard, so the run is out of contact and may still be alive. If the agent returns, the run goes on or its true result is recorded.`,
    `${PROSPECTS[prospect]} If the machine is dead: "muster requeue ${number}", or "muster node remove ${nodes[0]?.name}".`,
  ];
}

/** The cause of each run that failed, with the last lines of the pod that failed first. */
export function failedRuns({ runs }: Job): string[] {
  return runs.flatMap(({ attempt, failure, pods, endTime }) => {
    if (!failure || !endTime) return [];
    const tail = failure.pod === undefined ? "" : (pods[failure.pod]?.exit?.outputTail ?? "");
    const where = someNodes(pods.flatMap(({ node }) => node ?? []));
    const lines = plainLines(tail).slice(-5);
    return [`Run ${attempt} on ${where} ended: ${failure.message}`, ...lines.map((line) => `  | ${line}`)];
  });
}
