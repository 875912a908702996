import { percentText } from "../../domain/text.js";
import type { QueuePermission } from "../../gen/muster/v1/queue_pb.js";
import type { QueueStatus } from "../../gen/muster/v1/queue_service_pb.js";
import { pairsText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

function limitsText(limits: Readonly<Record<string, number>> = {}): string {
  return Object.entries(limits)
    .map(([name, share]) => `${name}=${percentText(share)}`)
    .join(",");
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
    LIMITS: ({ queue }) => limitsText(queue?.resourceLimits),
  });
}

export function queueDetails(status: QueueStatus): string[] {
  const { queue } = status;
  if (!queue) return [];
  const classLimits = Object.entries(queue.classLimits).map(
    ([name, { fractions }]) => `${limitsText(fractions)} for class ${name}`,
  );
  return details({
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
    Limits: [limitsText(queue.resourceLimits), ...classLimits],
    Owners: queue.userOwners.join(", "),
    "Group owners": queue.groupOwners.join(", "),
    Grants: queue.permissions.flatMap(grantTexts),
    Labels: pairsText(queue.labels),
  });
}
