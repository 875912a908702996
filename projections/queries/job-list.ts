import { JobState, JobStateSchema } from "../../gen/muster/v1/run_pb.js";
import { COVERS, isAnchoredAtJob, levelsWithin } from "../spans.js";
import type { Views } from "../views.js";
import { NOW } from "./events.js";
import type { JobRow } from "./jobs.js";

/** Only the jobs of this owner, and all those in these queues. */
export interface Visibility {
  readonly owner: string;
  readonly queues: readonly string[];
}

/** Each part that is given and not empty narrows the rest. */
export interface JobFilter {
  readonly queue?: string;
  readonly jobSet?: string;
  readonly owner?: string;
  readonly states?: readonly JobState[];
  readonly externalUri?: string;
  readonly visibleTo?: Visibility | undefined;
  /** As they were at this position. */
  readonly at?: number;
}

const ALL_STATES: JobState[] = JobStateSchema.values.slice(1).map(({ number }) => number);

const STATE_THEN = `CASE WHEN since <= :at THEN jobs.state ELSE
  (SELECT state FROM events WHERE events.job = jobs.job AND position <= :at ORDER BY position DESC LIMIT 1) END`;

const columns = (state: string): string =>
  `SELECT job, id, queue, owner, ${state} AS state,
   (SELECT name FROM job_sets WHERE job_sets.job_set = jobs.job_set) AS jobSet`;

function conditions({ queue, jobSet, owner, externalUri, visibleTo }: JobFilter): string {
  const parts = [
    queue && "queue = :queue",
    jobSet &&
      `job_set IN (SELECT job_set FROM job_sets WHERE name = :jobSet${queue ? " AND queue = :queue" : ""})`,
    owner && "owner = :owner",
    externalUri && "external_uri = :externalUri",
    visibleTo && "(+owner = :viewer OR +queue IN (SELECT value FROM json_each(:visibleQueues)))",
  ];
  return ["job < :before", ...parts.filter(Boolean)].join(" AND ");
}

/** The index that is likely to narrow most, or nothing if that is the one on states. */
function indexFor({ jobSet, owner, externalUri, queue, states }: JobFilter): string | undefined {
  if (externalUri) return "INDEXED BY jobs_by_uri";
  if (jobSet) return "INDEXED BY jobs_by_set";
  if (states?.length) return undefined;
  if (owner) return "INDEXED BY jobs_by_owner";
  return queue ? undefined : "NOT INDEXED";
}

/** The SQL for the jobs that are still in `:state`. */
function stillIn(state: JobState, filter: JobFilter): string {
  // Most jobs succeed, so an owner narrows more than that state does.
  const byOwner = filter.owner && state === JobState.SUCCEEDED;
  const queues = byOwner || filter.queue ? "" : "AND queue IN (SELECT name FROM queues)";
  return `${columns("state")} FROM jobs INDEXED BY ${byOwner ? "jobs_by_owner" : "jobs_by_state"}
    WHERE state = :state ${queues} AND since <= :at AND ${conditions(filter)} ORDER BY job DESC LIMIT :limit`;
}

/** The SQL for the jobs that were in `:state` at `:at`, and have left it since. */
function onceIn(state: JobState, filter: JobFilter): string {
  const order = isAnchoredAtJob(state) ? "anchor" : "spans.job";
  const covers = isAnchoredAtJob(state) ? COVERS.replace("anchor <= :at", "anchor < :before") : COVERS;
  return `${columns("spans.state")} FROM spans CROSS JOIN jobs USING (job)
    WHERE ${covers} AND ${conditions(filter)} ORDER BY ${order} DESC LIMIT :limit`;
}

/** Newest first, from the job before position `before`. A limit of -1 is none. */
export function listJobs(views: Views, filter: JobFilter, limit = -1, before = NOW): JobRow[] {
  const { states = [], visibleTo, at = NOW, ...texts } = filter;
  const parameters = {
    ...{ ...texts, at, limit, before: Math.min(before, at + 1) },
    ...{ viewer: visibleTo?.owner, visibleQueues: JSON.stringify(visibleTo?.queues) },
  };
  const index = indexFor(filter);
  if (index) {
    const inStates = states.length > 0 ? `AND ${STATE_THEN} IN (SELECT value FROM json_each(:states))` : "";
    return views.all(
      `${columns(STATE_THEN)} FROM jobs ${index} WHERE ${conditions(filter)} ${inStates} ORDER BY job DESC LIMIT :limit`,
      { ...parameters, states: JSON.stringify(states) },
    );
  }
  const levels = at === NOW ? [] : levelsWithin(views.position());
  const rows = [...new Set(states.length > 0 ? states : ALL_STATES)].flatMap((state) => [
    ...views.all<JobRow>(stillIn(state, filter), { ...parameters, state }),
    ...levels.flatMap((level) =>
      views.all<JobRow>(onceIn(state, filter), { ...parameters, ...level, state }),
    ),
  ]);
  return rows.sort((a, b) => b.job - a.job).slice(0, limit < 0 ? undefined : limit);
}
