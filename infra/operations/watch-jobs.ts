import type { Caller } from "../../domain/access/caller.js";
import { Refusal } from "../../domain/refusal.js";
import type { Job, JobSelector } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { hasEnded, readJob } from "../../projections/queries/jobs.js";
import { lastNodeChange } from "../../projections/queries/nodes.js";
import type { Cell } from "../effects/cell.js";
import type { Core } from "../engine/core.js";
import { paced } from "./pacing.js";
import { eventFilterOf, rowsOf, watchable } from "./selector.js";
import { tail } from "./tail.js";
import { requireWatch } from "./visibility.js";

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
  const selected = await watchable(core, caller, selector);
  const after = core.views.position();
  const [rows, filter] = [await rowsOf(core, selected, after), eventFilterOf(selected)];
  const unfinished = new Set<number>();
  /** For each job that is on nodes: which of its pods were out of contact when it was last sent. */
  const placed = new Map<number, string>();
  async function* changed(jobs: Iterable<number>, at: number, onlyContact = false): AsyncGenerator<Job> {
    for (const job of jobs) {
      const current = await paced(() => ({ ...readJob(core.views, { job }, at), spec: undefined }));
      requireWatch(core.views, caller, current);
      const contact = String(current.runs.at(-1)?.pods.map(({ outOfContact }) => outOfContact));
      if (onlyContact && placed.get(job) === contact) continue;
      if (hasEnded(current.state)) unfinished.delete(job);
      else unfinished.add(job);
      if (hasEnded(current.state) || current.state === JobState.QUEUED) placed.delete(job);
      else placed.set(job, contact);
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
  let seen = after;
  for await (const { entries, position } of tail(core, { filter, after, signal })) {
    yield* changed(new Set(entries.flatMap(({ job }) => job ?? [])), position);
    // A node's silence is no event of its jobs.
    if (placed.size > 0 && lastNodeChange(core.views) > seen)
      yield* changed([...placed.keys()], position, true);
    seen = position;
    if (untilEnded && unfinished.size === 0) return;
  }
}
