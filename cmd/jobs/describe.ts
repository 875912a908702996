import { withCause } from "../../domain/text.js";
import type { ExplainWaitsResponse, Job, Run } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Pod } from "../../gen/muster/v1/spec_pb.js";
import { efficiencyOf, gpuText } from "../../infra/client/wording/efficiency.js";
import {
  dependencyText,
  leftText,
  limitText,
  listedState,
  nameText,
  runNotes,
  silentPods,
} from "../../infra/client/wording/jobs.js";
import { durationText, spanText, timeText } from "../../infra/support/time.js";
import { bytesText, enumText, pairsText, shellWord } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

const MAX_NODES_NAMED = 3;

export function stateText(state: JobState): string {
  return enumText(JobState[state]);
}

export function nodesText(run: Pick<Run, "pods"> | undefined): string {
  const names = [...new Set(run?.pods.map((pod) => pod.node?.name ?? ""))];
  const more = names.length > MAX_NODES_NAMED ? `,+${names.length - MAX_NODES_NAMED}` : "";
  return names.slice(0, MAX_NODES_NAMED).join(",") + more;
}

/** A person gets the number, which is quick to type. A script gets the id, which `--detach` gave it. */
export function jobTitle(job: Job): string {
  const handle = (process.stdout.isTTY && job.number) || job.id;
  return nameText(job) ? `${handle} (${nameText(job)})` : String(handle);
}

/** Such as "running on node-1" or "failed: exited with code 3". */
export function statusText(job: Job): string {
  const run = job.runs.at(-1);
  const state = stateText(job.state);
  const pods = silentPods(job);
  if (pods.length > 0)
    return `${job.state === JobState.STOPPING ? "stopping, but " : ""}out of contact on ${nodesText({ pods })}`;
  if (job.state === JobState.HANDED_OVER) return `${state}: its result is unknown`;
  if (job.failure?.message) return withCause(state, job.failure.message);
  if (job.state === JobState.QUEUED && run?.failure) return `queued again: ${run.failure.message}`;
  if (job.state === JobState.SUCCEEDED && job.startTime) {
    return `${state} after ${spanText(job.startTime, job.endTime)}`;
  }
  const placed = job.state === JobState.LEASED || job.state === JobState.RUNNING;
  if (!placed || !run) return state;
  return `${state} on ${nodesText(run)}${run.attempt > 1 ? `, attempt ${run.attempt}` : ""}`;
}

export type Waits = Pick<ExplainWaitsResponse, "holds" | "startTimes">;

export function jobTable(
  jobs: readonly Job[],
  withOwner: boolean,
  nowMs = Date.now(),
  { holds, startTimes }: Waits = { holds: {}, startTimes: {} },
): string[] {
  const ifAny = (heading: string, cell: (job: Job) => string | number) =>
    jobs.some(cell) && { [heading]: cell };
  return table(jobs, {
    JOB: (job) => job.number,
    ID: (job) => job.id,
    NAME: nameText,
    ...(withOwner && { OWNER: (job: Job) => job.owner }),
    QUEUE: (job) => job.queue,
    "JOB-SET": (job) => job.jobSet,
    STATE: listedState,
    EXIT: (job) => job.exitCode ?? "",
    ...ifAny("GPUS", (job) => job.gpus || ""),
    NODES: (job) => nodesText(job.runs.at(-1)),
    RAN: (job) => spanText(job.startTime, job.endTime ?? job.runs.at(-1)?.endTime, nowMs),
    ...ifAny("LIMIT", limitText),
    ...ifAny("LEFT", (job) => leftText(job, nowMs)),
    SUBMITTED: (job) => timeText(job.submitTime),
    ...ifAny("EST-START", (job) => timeText(startTimes[job.id])),
    ...ifAny("WAITS", (job) => holds[job.id]?.message ?? ""),
  });
}

function commandsOf(pod: Pod): string[] {
  return pod.containers.map(({ command, args, image }) =>
    [...command, ...args]
      .map(shellWord)
      .concat(image ? `(image ${image})` : [])
      .join(" "),
  );
}

function runText(run: Run, nowMs: number): string {
  const outcome = run.failure?.message ?? (run.endTime ? "succeeded" : "in progress");
  const time = run.startTime ? `, ${spanText(run.startTime, run.endTime, nowMs)}` : "";
  const user = run.pods[0]?.start?.user;
  const peak = Math.max(0, ...run.pods.map(({ exit }) => Number(exit?.peakMemoryBytes ?? 0)));
  const memory = peak > 0 ? `, peak memory ${bytesText(peak)}` : "";
  return `${run.attempt} on ${nodesText(run)}${user ? ` as ${user}` : ""}${time}${memory}: ${outcome}`;
}

export function jobDetails(job: Job, waits: readonly string[], nowMs: number): string[] {
  const pods = job.spec?.pods ?? [];
  const run = job.runs.at(-1);
  const warning = pods[0]?.warning;
  const tail = run?.pods[run.failure?.pod ?? 0]?.exit?.outputTail ?? "";
  return details({
    ID: job.id,
    Number: job.number,
    Name: nameText(job),
    Owner: job.owner,
    Queue: job.queue,
    "Job set": job.jobSet,
    Priority: job.priority,
    Class: job.spec?.priorityClass ?? "",
    State: statusText(job),
    Waits: waits,
    "Exit code": job.exitCode ?? "",
    Submitted: timeText(job.submitTime),
    Started: timeText(job.startTime),
    Ended: timeText(job.endTime),
    "Time limit": limitText(job),
    "Time left": leftText(job, nowMs),
    Warning: warning
      ? `${warning.signal}, ${durationText(warning.secondsBefore * 1000)} before the limit`
      : "",
    Command: [...new Set(pods.flatMap(commandsOf))].flatMap((text) => text.split("\n")),
    Directory: pods[0]?.containers[0]?.workingDir ?? "",
    Pods: pods.length > 1 ? pods.length : "",
    Requests: [...new Set(pods.map((pod) => pairsText(pod.requests)))],
    After: job.spec?.after.map(dependencyText) ?? "",
    Retries: job.spec?.retries || "",
    Resumes: job.spec?.resumes || "",
    "Output file": [...new Set(run?.pods.map(({ start }) => start?.outputFile ?? ""))],
    Labels: pairsText(job.spec?.labels ?? {}),
    Runs: job.runs.map((each) => runText(each, nowMs)),
    GPUs: run?.pods.length === 1 ? (run.pods[0]?.devices.map(gpuText) ?? []) : "",
    ...efficiencyOf(job),
    Notes: runNotes(run),
    "Last output": tail.split("\n"),
  });
}
