import { create } from "@bufbuild/protobuf";
import { OwnerStatusSchema, type QueueStatus } from "../../../gen/muster/v1/queue_service_pb.js";
import type { Caller } from "../../access/caller.js";
import { isAllowed } from "../../access/permissions.js";
import { formatResources } from "../../capacity/resources.js";
import type { Account } from "../../jobs/accounts.js";
import { standingOf, usageOf } from "../scheduling/shares.js";
import type { State } from "../state.js";

const hasWork = ({ held, ready }: Account): boolean => held.size > 0 || ready > 0;

/** Adds the queue's past usage, as the scheduler counts it. With a `caller`, also that of the owners they may see. */
export function withUsage(
  { jobs, capacity }: State,
  status: QueueStatus,
  nowMs: number,
  caller?: Caller,
): QueueStatus {
  const queue = jobs.queues.get(status.queue?.name ?? "");
  if (!queue) return status;
  const accounts = caller ? [...queue.accounts.values()] : [];
  const fairShare = status.fairShare / accounts.filter(hasWork).length;
  const owners = accounts
    .filter(({ owner }) => caller && isAllowed(caller, queue.config, "watch", owner))
    .map((account) => {
      const standing = standingOf(account, capacity.total);
      return create(OwnerStatusSchema, {
        owner: account.owner,
        allocated: formatResources(account.held),
        share: standing.held,
        usage: usageOf(standing, nowMs),
        fairShare: hasWork(account) ? fairShare : 0,
        readyJobs: account.ready,
      });
    })
    .sort((a, b) => b.usage - a.usage);
  return { ...status, usage: usageOf(standingOf(queue, capacity.total), nowMs), owners };
}
