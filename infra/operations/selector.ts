import type { Caller } from "../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../domain/access/permissions.js";
import { MAX_JOBS_PER_REQUEST } from "../../domain/jobs/submit.js";
import { invalid, quoted, Refusal } from "../../domain/refusal.js";
import type { JobSelector } from "../../gen/muster/v1/job_service_pb.js";
import type { EventFilter } from "../../projections/queries/events.js";
import { type JobRow, listJobs } from "../../projections/queries/job-list.js";
import { type JobSetRow, requireJob, requireJobSet } from "../../projections/queries/jobs.js";
import { findQueue } from "../../projections/queries/queues.js";
import type { Core } from "../engine/core.js";
import { paced, pacedMap } from "../support/pacing.js";
import { untilArrived } from "./admit.js";
import { requireWatch } from "./visibility.js";

const PAGE_ROWS = 2_000;

/** An empty `owner` stands for everyone. */
export type Selected =
  | { readonly jobs: readonly JobRow[] }
  | { readonly set: JobSetRow; readonly owner: string };

export function ownerIn(selector: JobSelector | undefined, caller: Caller): string {
  return selector?.owner || (selector?.own && selector.jobIds.length === 0 ? caller.user : "");
}

/** Finds what a selector names, whatever the caller may do with it. */
export async function resolveSelector(
  core: Core,
  caller: Caller,
  selector: JobSelector | undefined,
): Promise<Selected> {
  const { jobIds = [], queue = "", jobSet = "" } = selector ?? {};
  const owner = ownerIn(selector, caller);
  if (jobIds.length === 0) {
    if (jobSet === "") throw invalid("selector", "name jobs by their ids or by their job set");
    await untilArrived(core, { queue, jobSet, owner });
    return { set: await core.query((views) => requireJobSet(views, queue, jobSet, owner)), owner };
  }
  if (jobIds.length > MAX_JOBS_PER_REQUEST)
    throw invalid("selector", `${jobIds.length} ids are too many; the limit is ${MAX_JOBS_PER_REQUEST}`);
  await core.query(() => undefined);
  const rows = await pacedMap(jobIds, (id) => requireJob(core.views, id));
  const jobs = [...new Map(rows.map((row) => [row.id, row])).values()];
  const stray = jobs.find((row) => (queue && row.queue !== queue) || (jobSet && row.jobSet !== jobSet));
  const foreign = jobs.find((row) => owner && row.owner !== owner);
  if (foreign) throw new Refusal("not-found", `job ${foreign.id} is not a job of ${quoted(owner)}`);
  if (!stray) return { jobs };
  throw new Refusal(
    "not-found",
    `job ${stray.id} is in queue ${quoted(stray.queue)}, job set ${quoted(stray.jobSet)}`,
  );
}

/** Of a job set in a queue that the caller may not watch, only the caller's own jobs. */
export async function watchable(
  core: Core,
  caller: Caller,
  selector: JobSelector | undefined,
): Promise<Selected> {
  const { views } = core;
  const selected = await resolveSelector(core, caller, selector);
  if ("jobs" in selected) {
    await pacedMap(selected.jobs, (row) => requireWatch(views, caller, row));
    return selected;
  }
  const { set } = selected;
  const config = findQueue(views, set.queue);
  const hasOwn = (): boolean =>
    listJobs(views, { queue: set.queue, jobSet: set.name, owner: caller.user }, 1).length > 0;
  const owner = selected.owner || (!isAllowed(caller, config, "watch") && hasOwn() ? caller.user : "");
  requireVerb(caller, config, "watch", owner);
  return { set, owner };
}

export function eventFilterOf(selected: Selected): EventFilter {
  return "jobs" in selected
    ? { jobs: selected.jobs.map(({ job }) => job) }
    : { jobSet: selected.set.jobSet, owner: selected.owner };
}

/** Those of a job set come oldest first, as they were at position `at`. */
export async function rowsOf({ views }: Core, selected: Selected, at: number): Promise<readonly JobRow[]> {
  if ("jobs" in selected) return selected.jobs;
  const filter = { queue: selected.set.queue, jobSet: selected.set.name, owner: selected.owner, at };
  const pages: JobRow[][] = [];
  do pages.push(await paced(() => listJobs(views, filter, PAGE_ROWS, pages.at(-1)?.at(-1)?.job)));
  while (pages.at(-1)?.length === PAGE_ROWS);
  return pages.flat().reverse();
}
