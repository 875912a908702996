import { percentText, secondsText } from "../../domain/text.js";
import type { QueuePermission } from "../../gen/muster/v1/queue_pb.js";
import type { QueueStatus } from "../../gen/muster/v1/queue_service_pb.js";
import { classLimitTexts, limitsText, ownLimitsText } from "../../infra/client/wording/queues.js";
import { pairsText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

function ownerTable({ owners }: QueueStatus): string[] {
  if (owners.length === 0) return [];
  const lines = table(owners, {
    OWNER: ({ owner }) => owner,
    READY: ({ readyJobs }) => readyJobs,
    SHARE: ({ share }) => percentText(share),
    "FAIR-SHARE": ({ fairShare }) => (fairShare > 0 ? percentText(fairShare) : ""),
    USAGE: ({ usage }) => percentText(usage),
    HOLDS: ({ allocated }) => pairsText(allocated),
  });
  return ["", ...lines];
}

function grantTexts({ subjects, verbs }: QueuePermission): string[] {
  return subjects.map(({ kind, name }) => `${kind.toLowerCase()}:${name}=${verbs.join(",")}`);
}

function stateOf({ queue }: QueueStatus): string {
  return queue?.cordoned ? "cordoned" : "open";
}

export function queueTable(queues: readonly QueueStatus[]): string[] {
  return table(queues, {
    NAME: ({ queue }) => queue?.name ?? "",
    STATE: stateOf,
    FACTOR: ({ queue }) => queue?.priorityFactor ?? "",
    QUEUED: (status) => status.queuedJobs,
    ACTIVE: (status) => status.activeJobs,
    SHARE: ({ share }) => percentText(share),
    "FAIR-SHARE": ({ fairShare }) => (fairShare > 0 ? percentText(fairShare) : ""),
    LIMITS: ({ queue }) => ownLimitsText(queue),
    USAGE: ({ usage }) => (usage > 0 ? percentText(usage) : ""),
  });
}

export function queueDetails(status: QueueStatus): string[] {
  const { queue } = status;
  if (!queue) return [];
  const fields = details({
    Name: queue.name,
    State: stateOf(status),
    "Priority factor": queue.priorityFactor,
    "Queued jobs": status.queuedJobs,
    "Active jobs": status.activeJobs,
    Holds: pairsText(status.allocated),
    Share:
      status.fairShare > 0
        ? `${percentText(status.share)}, against a fair share of ${percentText(status.fairShare)}`
        : "",
    Usage:
      status.usage > 0
        ? `${percentText(status.usage)} on average, with each week counting half as much as the next`
        : "",
    Limits: [ownLimitsText(queue), ...classLimitTexts(queue)],
    "User limits": limitsText(queue.userLimits),
    "Default time": queue.defaultTimeSeconds ? secondsText(queue.defaultTimeSeconds) : "",
    "Idle GPU time": queue.idleGpuSeconds ? secondsText(queue.idleGpuSeconds) : "",
    "Max time": queue.maxTimeSeconds ? secondsText(queue.maxTimeSeconds) : "",
    Owners: queue.userOwners.join(", "),
    "Group owners": queue.groupOwners.join(", "),
    Grants: queue.permissions.flatMap(grantTexts),
    Labels: pairsText(queue.labels),
  });
  return [...fields, ...ownerTable(status)];
}
