import type { Caller } from "../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../domain/access/permissions.js";
import { Refusal } from "../../domain/refusal.js";
import type { Job, JobSelector } from "../../gen/muster/v1/job_service_pb.js";
import type { EventFilter } from "../../projections/queries/events.js";
import type { JobRow } from "../../projections/queries/job-list.js";
import { listJobs } from "../../projections/queries/job-list.js";
import { hasEnded, readJob } from "../../projections/queries/jobs.js";
import { findQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Cell } from "../effects/cell.js";
import type { Core } from "../engine/core.js";
import { paced } from "./pacing.js";
import { tail } from "./tail.js";
import { requireWatch, resolveSelector, watchableJob } from "./visibility.js";

export interface Watched {
  readonly filter: EventFilter;
  /** Oldest first. */
  readonly rows: readonly JobRow[];
}

/** Of a job set in a queue that the caller may not watch, only the caller's own jobs. */
export function watchable(views: Views, caller: Caller, selector: JobSelector | undefined): Watched {
  const selected = resolveSelector(views, selector);
  const some = (rows: readonly JobRow[]): Watched => ({ rows, filter: { jobs: rows.map(({ job }) => job) } });
  if ("jobs" in selected) return some(selected.jobs.map(({ id }) => watchableJob(views, caller, id)));
  const { queue, name, jobSet } = selected.set;
  const rows = listJobs(views, { queue, jobSet: name }).reverse();
  const config = findQueue(views, queue);
  if (isAllowed(caller, config, "watch")) return { rows, filter: { jobSet } };
  const own = rows.filter(({ owner }) => owner === caller.user);
  if (own.length === 0) requireVerb(caller, config, "watch");
  return some(own);
}

export interface WatchOptions {
  readonly selector: JobSelector | undefined;
  readonly untilEnded: boolean;
  readonly signal: AbortSignal;
}

/** Each selected job, without its spec, as it is now, and again when it has changed. */
export async function* watchJobs(
  core: Core & Pick<Cell, "isPast">,
  caller: Caller,
  { selector, untilEnded, signal }: WatchOptions,
): AsyncGenerator<Job> {
  const { rows, filter, after } = await core.query((views) => ({
    ...watchable(views, caller, selector),
    after: views.position(),
  }));
  const unfinished = new Set<number>();
  async function* changed(jobs: Iterable<number>, at: number): AsyncGenerator<Job> {
    for (const job of jobs) {
      const current = await paced(() => ({ ...readJob(core.views, { job }, at), spec: undefined }));
      requireWatch(core.views, caller, current);
      if (hasEnded(current.state)) unfinished.delete(job);
      else unfinished.add(job);
      yield current;
    }
  }
  yield* changed(
    rows.map(({ job }) => job),
    after,
  );
  if (untilEnded && unfinished.size === 0) return;
  if (core.isPast)
    throw new Refusal(
      "wrong-state",
      "this server shows a past state, in which no job will change; ask the live one",
    );
  for await (const { entries, position } of tail(core, { filter, after, signal })) {
    yield* changed(new Set(entries.flatMap(({ job }) => job ?? [])), position);
    if (untilEnded && unfinished.size === 0) return;
  }
}
