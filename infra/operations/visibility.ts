import type { Caller } from "../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../domain/access/permissions.js";
import type { JobFilter, JobRow } from "../../projections/queries/job-list.js";
import { requireJob } from "../../projections/queries/jobs.js";
import { findQueue, listQueues } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";

/** Undefined for a caller who sees every job. */
export function visibleTo(views: Views, caller: Caller): JobFilter["visibleTo"] {
  if (caller.role === "admin") return undefined;
  const queues = listQueues(views).filter((queue) => isAllowed(caller, queue, "watch"));
  return { owner: caller.user, queues: queues.map(({ name }) => name) };
}

/** A stream asks again as it goes, so that a permission that is taken away ends it. */
export function requireWatch(
  views: Views,
  caller: Caller,
  { queue, owner }: Pick<JobRow, "queue" | "owner">,
): void {
  if (caller.role === "admin" || caller.user === owner) return;
  requireVerb(caller, findQueue(views, queue), "watch", owner);
}

/** Takes a number, an id or a prefix that only one job has. */
export function watchableJob(views: Views, caller: Caller, idOrPrefix: string): JobRow {
  const row = requireJob(views, idOrPrefix);
  requireWatch(views, caller, row);
  return row;
}
