import type { Caller } from "../../domain/access/caller.js";
import { Refusal } from "../../domain/refusal.js";
import type { Job, JobSelector } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { applyToJob } from "../../projections/job-fold.js";
import { Contacts } from "../../projections/queries/contacts.js";
import type { EventPage } from "../../projections/queries/events.js";
import { hasEnded, readJob } from "../../projections/queries/jobs.js";
import { lastNodeChange } from "../../projections/queries/nodes.js";
import type { Views } from "../../projections/views.js";
import type { Cell } from "../effects/cell.js";
import type { Core } from "../engine/core.js";
import { paced } from "../support/pacing.js";
import { eventFilterOf, rowsOf, watchable } from "./selector.js";
import { tail } from "./tail.js";
import { requireWatch } from "./visibility.js";

export interface WatchOptions {
  readonly selector: JobSelector | undefined;
  readonly untilEnded: boolean;
  readonly signal: AbortSignal;
}

/** A watch keeps so many jobs that are on nodes, and folds any others again at each change. */
const MAX_KEPT_JOBS = 500;

/** What one watch knows of its jobs. A job that it gives is good until it is asked for the next. */
class Watched {
  readonly unfinished = new Set<number>();
  /** For each job that is on nodes: which of its pods were out of contact when it was last given. */
  readonly #placed = new Map<number, string>();
  readonly #kept = new Map<number, Job>();
  readonly #contacts: Contacts;

  constructor(
    private readonly views: Views,
    private position: number,
  ) {
    this.#contacts = new Contacts(views);
  }

  /** Gives the jobs that have events in the page, and others whose nodes may have lost or regained contact. */
  advance({ entries, position }: EventPage): { changed: Set<number>; doubted: number[] } {
    const changed = new Set<number>();
    for (const { job, event } of entries) {
      if (job === null) continue;
      changed.add(job);
      const kept = this.#kept.get(job);
      if (kept) applyToJob(kept, event);
    }
    // A node's silence is no event of its jobs.
    const hasNews = lastNodeChange(this.views) > this.position && this.#contacts.moveTo(position);
    this.position = position;
    return { changed, doubted: hasNews ? [...this.#placed.keys()].filter((job) => !changed.has(job)) : [] };
  }

  /** With `onlyContact`, undefined unless a pod has lost or regained contact. */
  read(job: number, onlyContact: boolean): Job | undefined {
    const kept = this.#kept.get(job);
    if (kept) this.#contacts.mark(kept, this.position);
    const current = kept ?? readJob(this.views, { job }, this.position, this.#contacts);
    current.spec = undefined;
    const contact = String(current.runs.at(-1)?.pods.map(({ outOfContact }) => outOfContact));
    if (onlyContact && this.#placed.get(job) === contact) return undefined;
    if (hasEnded(current.state)) this.unfinished.delete(job);
    else this.unfinished.add(job);
    if (hasEnded(current.state) || current.state === JobState.QUEUED) {
      this.#placed.delete(job);
      this.#kept.delete(job);
    } else {
      this.#placed.set(job, contact);
      if (this.#kept.size < MAX_KEPT_JOBS) this.#kept.set(job, current);
    }
    return current;
  }
}

/** Each selected job, without its spec, as it is now, and again when it has changed. Send each before taking the next. */
export async function* watchJobs(
  core: Core & Pick<Cell, "isPast">,
  caller: Caller,
  { selector, untilEnded, signal }: WatchOptions,
): AsyncGenerator<Job> {
  const selected = await watchable(core, caller, selector);
  const after = core.views.position();
  const [rows, filter] = [await rowsOf(core, selected, after), eventFilterOf(selected)];
  const watched = new Watched(core.views, after);
  async function* send(jobs: Iterable<number>, onlyContact = false): AsyncGenerator<Job> {
    for (const job of jobs) {
      const current = await paced(() => watched.read(job, onlyContact));
      if (!current) continue;
      requireWatch(core.views, caller, current);
      yield current;
    }
  }
  yield* send(rows.map(({ job }) => job));
  if (untilEnded && watched.unfinished.size === 0) return;
  if (core.isPast)
    throw new Refusal(
      "wrong-state",
      "this server shows a past state, in which no job will change; ask the live one",
    );
  for await (const page of tail(core, { filter, after, signal })) {
    const { changed, doubted } = watched.advance(page);
    yield* send(changed);
    yield* send(doubted, true);
    if (untilEnded && watched.unfinished.size === 0) return;
  }
}
