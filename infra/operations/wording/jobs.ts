import { quoted } from "../../../domain/refusal.js";
import { plural, withCause } from "../../../domain/text.js";
import type { JobEvent, QueueEvent, SessionOpened } from "../../../gen/muster/v1/job_events_pb.js";
import { type Failure, JobState } from "../../../gen/muster/v1/run_pb.js";
import { durationText } from "../../support/time.js";
import { someNodes } from "./capacity.js";

const because = (failure: Pick<Failure, "message"> | undefined): string =>
  failure?.message ? `: ${failure.message}` : "";

function sessionText({ target }: SessionOpened): string {
  if (target.case === "program") return target.value ? `exec ${quoted(target.value)}` : "exec of a shell";
  if (target.case === "port") return `forward to port ${target.value}`;
  return target.case === "path" ? `cp of ${quoted(target.value)}` : "attached to its input";
}

/** Takes indexes or UUIDs. A UUID's first group tells a GPU from the others on its node. */
function gpusText(ids: readonly string[]): string {
  const short = ids.map((id) => /^GPU-([\da-f]{8})-/.exec(id)?.[1] ?? id.replace(/^\d+$/, "#$&"));
  return `, with ${plural(ids.length, "GPU")} (${short.join(", ")})`;
}

function whatHappened(kind: JobEvent["kind"]): string {
  switch (kind.case) {
    case "jobSubmitted": {
      const { queue, jobSet, resubmission } = kind.value;
      return `${resubmission ? "submitted again" : "submitted"} to queue ${queue}, job set ${jobSet}`;
    }
    case "jobReprioritized":
      return `has priority ${kind.value.priority}`;
    case "jobTimeLimitSet":
      return `has a time limit of ${durationText(kind.value.seconds * 1000)}`;
    case "runSignalled":
      return `is sent ${kind.value.signal}`;
    case "sessionOpened":
      return `pod ${kind.value.pod} has a session: ${sessionText(kind.value)}`;
    case "stepRecorded": {
      const { id, name, exitCode } = kind.value.step ?? {};
      return `step ${id} (${name}) ${exitCode === undefined ? "started" : `ended with code ${exitCode}`}`;
    }
    case "jobCancelRequested":
      return `is to be cancelled${because({ message: kind.value.reason })}`;
    case "jobHeld":
      return "is held";
    case "jobReleased":
      return "is released";
    case "jobDue":
      return "has reached its begin time";
    case "jobSetAside":
      return "is set aside until the server starts again";
    case "runLeased": {
      const { attempt, nodes, devices } = kind.value;
      const ids = devices.length === 1 ? gpusText(devices[0]?.ids ?? []) : "";
      return `run ${attempt} placed on ${someNodes(nodes)}${ids}`;
    }
    case "runDeferred":
      return "waits for another GPU than the one on which it failed";
    case "runIdleWarned":
      return `is warned: ${kind.value.message}`;
    case "noticeClosed": {
      const { when, problem } = kind.value;
      return `had its notice "${when}" ${problem ? `dropped: ${problem}` : "delivered"}`;
    }
    case "roomKept":
      return `has room kept for it${kind.value.nodes.length > 0 ? ` on ${someNodes(kind.value.nodes)}` : ""}`;
    case "podAccepted":
      return `pod ${kind.value.pod} accepted by its agent`;
    case "podStarted":
      return `pod ${kind.value.pod} started${because({ message: kind.value.start?.notes.join("; ") ?? "" })}`;
    case "podExited":
      return `pod ${kind.value.pod} ${kind.value.exit?.cause ? `ended${because(kind.value.exit)}` : "succeeded"}`;
    case "runStopRequested":
      return `is being stopped${because(kind.value.failure)}`;
    case "runEnded":
      return `run ended${kind.value.requeued ? " and the job is queued again" : ""}${because(kind.value.failure)}`;
    case "jobEnded":
      return withCause(
        `${JobState[kind.value.state]}`.toLowerCase().replace("_", " "),
        kind.value.failure?.message,
      );
    case undefined:
      return "";
  }
}

export function summarizeJob({ jobId, kind }: JobEvent): string {
  return `job ${jobId} ${whatHappened(kind)}`;
}

export function summarizeQueue({ kind }: QueueEvent): string {
  switch (kind.case) {
    case "queueCreated":
      return `queue ${kind.value.name} created with priority factor ${kind.value.priorityFactor}`;
    case "queueUpdated":
      return `queue ${kind.value.name} updated${kind.value.cordoned ? ", and is cordoned" : ""}`;
    case "queueDeleted":
      return `queue ${kind.value.name} deleted`;
    case "priorityClassSet":
      return `priority class ${kind.value.name} has priority ${kind.value.priority}`;
    case undefined:
      return "";
  }
}
