import type { Caller } from "../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../domain/access/permissions.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import type { JobSelector } from "../../gen/muster/v1/job_service_pb.js";
import type { JobFilter, JobRow } from "../../projections/queries/job-list.js";
import { type JobSetRow, requireJob, requireJobSet } from "../../projections/queries/jobs.js";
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

/** Takes an id or a prefix that only one job has. */
export function watchableJob(views: Views, caller: Caller, idOrPrefix: string): JobRow {
  const row = requireJob(views, idOrPrefix);
  requireWatch(views, caller, row);
  return row;
}

export type Selected = { readonly jobs: readonly JobRow[] } | { readonly set: JobSetRow };

/** Finds what a selector names, whoever asks. */
export function resolveSelector(
  views: Views,
  selector: Omit<JobSelector, "$typeName"> | undefined,
): Selected {
  const { jobIds = [], queue = "", jobSet = "" } = selector ?? {};
  if (jobIds.length === 0) {
    if (jobSet === "") throw new Refusal("invalid", "name jobs by their ids or by their job set", "selector");
    return { set: requireJobSet(views, queue, jobSet) };
  }
  const jobs = [...new Map(jobIds.map((id) => requireJob(views, id)).map((row) => [row.id, row])).values()];
  const stray = jobs.find(
    (row) => (queue !== "" && row.queue !== queue) || (jobSet !== "" && row.jobSet !== jobSet),
  );
  if (!stray) return { jobs };
  throw new Refusal(
    "not-found",
    `job ${stray.id} is in queue ${quoted(stray.queue)}, job set ${quoted(stray.jobSet)}`,
  );
}
