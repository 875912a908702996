import type { MessageInitShape } from "@bufbuild/protobuf";
import { SYSTEM } from "../../../../domain/access/caller.js";
import { Cause as ArmadaCause, type EventMessageSchema } from "../../../../gen/armada/event_pb.js";
import type { Event } from "../../../../gen/muster/v1/event_pb.js";
import type { JobEnded, JobEvent, RunEnded } from "../../../../gen/muster/v1/job_events_pb.js";
import type { Job } from "../../../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../../../gen/muster/v1/run_pb.js";
import { POOL } from "../../../formats/armada/queue.js";
import type { JobHistory } from "../histories.js";
import { namespaceOf, toArmadaJob } from "./submitted-job.js";

export type ArmadaEvent = NonNullable<MessageInitShape<typeof EventMessageSchema>["events"]>;

interface Head {
  readonly jobId: string;
  readonly jobSetId: string;
  readonly queue: string;
  readonly created: Event["time"];
}

interface Place {
  readonly clusterId: string | undefined;
  readonly nodeName: string | undefined;
  readonly kubernetesId: string | undefined;
  readonly podNumber: number;
  readonly podName: string;
  readonly podNamespace: string;
  readonly pool: string;
}

const CAUSES: Partial<Record<Cause, ArmadaCause>> = {
  [Cause.OUT_OF_MEMORY]: ArmadaCause.OOM,
  [Cause.DEADLINE]: ArmadaCause.DeadlineExceeded,
  [Cause.EVICTED]: ArmadaCause.Evicted,
  [Cause.PREEMPTED]: ArmadaCause.Evicted,
};

/** Armada's operators choose the categories of a pod's failures. These are those of its own example and tests. */
const USER_ERRORS = [1, 2, 126, 127];
const INTERNAL: Partial<Record<Cause, string>> = {
  [Cause.DEADLINE]: "active-deadline",
  [Cause.LOST]: "lease-expired",
  [Cause.EVICTED]: "externally-deleted",
  [Cause.PREEMPTED]: "",
  [Cause.GANG]: "",
};

function categoryOf(cause: Cause, exitCode = 0): { failureCategory: string; failureSubcategory?: string } {
  if (cause in INTERNAL) return { failureCategory: "internal", failureSubcategory: INTERNAL[cause] };
  if (cause === Cause.OUT_OF_MEMORY) return { failureCategory: "oom" };
  return { failureCategory: USER_ERRORS.includes(exitCode) ? "user_error" : "uncategorized" };
}

function placeOf(job: Job, pod = 0): Place {
  const run = job.runs.at(-1);
  const node = run?.pods[pod]?.node;
  return {
    clusterId: node?.cluster,
    nodeName: node?.name,
    kubernetesId: run?.id,
    podNumber: pod,
    podName: run ? `armada-${job.id}-${pod}` : "",
    podNamespace: namespaceOf(job),
    pool: POOL,
  };
}

/** Why the job failed, followed by the last lines of its output. */
export function errorText({ failure, runs }: Job): string {
  const tail = failure?.pod === undefined ? "" : runs.at(-1)?.pods[failure.pod]?.exit?.outputTail;
  return [failure?.message, tail].filter(Boolean).join("\n");
}

function failed(job: Job, head: Head): ArmadaEvent {
  const pod = job.failure?.pod;
  const exit = job.runs.at(-1)?.pods[pod ?? 0]?.exit;
  const cause = CAUSES[job.failure?.cause ?? Cause.UNSPECIFIED];
  const containerStatuses = (exit?.containers ?? []).map(({ name, exitCode, signal }) =>
    exitCode === 0
      ? { name, reason: "Completed" }
      : { name, exitCode, cause, message: signal, reason: cause === ArmadaCause.OOM ? "OOMKilled" : "Error" },
  );
  const exitCodes = Object.fromEntries(containerStatuses.map(({ name, exitCode = 0 }) => [name, exitCode]));
  const value = {
    ...head,
    ...placeOf(job, pod),
    reason: errorText(job),
    cause,
    containerStatuses,
    exitCodes,
    ...categoryOf(job.failure?.cause ?? Cause.UNSPECIFIED, exit?.exitCode),
  };
  return { case: "failed", value };
}

function runEnded(job: Job, head: Head, { runId, failure, requeued }: RunEnded): ArmadaEvent[] {
  if (failure?.cause === Cause.LOST) return [{ case: "leaseExpired", value: head }];
  const value = { ...head, ...placeOf(job, failure?.pod), reason: failure?.message };
  // Clients take "preempted" as the job's end, so a job that goes back to its queue only returns its lease.
  if (requeued)
    return [{ case: "leaseReturned", value: { ...value, runAttempted: !!job.runs.at(-1)?.startTime } }];
  return failure?.cause === Cause.PREEMPTED ? [{ case: "preempted", value: { ...value, runId } }] : [];
}

function jobEnded({ job, cancellation }: JobHistory, head: Head, { state, failure }: JobEnded): ArmadaEvent {
  if (state === JobState.SUCCEEDED) return { case: "succeeded", value: { ...head, ...placeOf(job) } };
  if (state === JobState.HANDED_OVER)
    return { case: "leased", value: { ...head, clusterId: job.spec?.cluster } };
  if (state !== JobState.CANCELLED) return failed(job, head);
  return {
    case: "cancelled",
    value: { ...head, reason: cancellation?.reason ?? failure?.message, requestor: cancellation?.requestor },
  };
}

function podEvents(job: Job, head: Head, kind: JobEvent["kind"]): ArmadaEvent[] {
  if (kind.case !== "podAccepted" && kind.case !== "podStarted" && kind.case !== "podExited") return [];
  const value = { ...head, ...placeOf(job, kind.value.pod) };
  if (kind.case === "podAccepted") return [{ case: "pending", value }];
  if (kind.case === "podExited") {
    const peak = kind.value.exit?.peakMemoryBytes;
    const MaxResourcesForPeriod = { memory: { string: String(peak) } };
    return peak ? [{ case: "utilisation", value: { ...value, MaxResourcesForPeriod } }] : [];
  }
  const ingressAddresses = kind.value.start?.addresses ?? {};
  const running: ArmadaEvent = { case: "running", value };
  if (Object.keys(ingressAddresses).length === 0) return [running];
  return [running, { case: "ingressInfo", value: { ...value, ingressAddresses } }];
}

/** What Armada would have said of an event. Message ids count these, so a list may only grow at its end. */
export function toArmadaEvents({ area, time, actor }: Event, history: JobHistory): ArmadaEvent[] {
  if (area.case !== "jobs") return [];
  const { job } = history;
  const { kind } = area.value;
  const head = { jobId: job.id, jobSetId: job.jobSet, queue: job.queue, created: time };
  const asked = { ...head, requestor: actor };
  switch (kind.case) {
    case "jobSubmitted": {
      const queued: ArmadaEvent = { case: "queued", value: head };
      if (kind.value.resubmission) return [queued];
      return [{ case: "submitted", value: { ...head, job: toArmadaJob(job) } }, queued];
    }
    case "jobReprioritized": {
      const value = { ...asked, newPriority: kind.value.priority };
      return [
        { case: "reprioritizing", value },
        { case: "reprioritized", value },
      ];
    }
    case "jobCancelRequested":
      return [{ case: "cancelling", value: { ...asked, reason: kind.value.reason } }];
    case "runLeased":
      return [{ case: "leased", value: { ...head, ...placeOf(job) } }];
    case "runStopRequested": {
      const { failure } = kind.value;
      if (failure?.cause !== Cause.PREEMPTED || actor === SYSTEM.user) return [];
      return [{ case: "preempting", value: { ...asked, reason: failure.message } }];
    }
    case "runEnded":
      return runEnded(job, head, kind.value);
    case "jobEnded":
      return [jobEnded(history, head, kind.value)];
    default:
      return podEvents(job, head, kind);
  }
}
