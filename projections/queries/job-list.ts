import { JobState, JobStateSchema } from "../../gen/muster/v1/run_pb.js";
import { COVERS, isAnchoredAtJob, levelsWithin } from "../spans.js";
import type { Views } from "../views.js";
import { NOW } from "./now.js";

export interface JobRow {
  /** The position of its first submission. */
  readonly job: number;
  readonly id: string;
  readonly queue: string;
  readonly jobSet: string;
  readonly owner: string;
  readonly state: JobState;
}

/** Only the jobs of this owner, and all those in these queues. */
export interface Visibility {
  readonly owner: string;
  readonly queues: readonly string[];
}

/** With no visibility, everything is. */
export function isVisible(
  visibleTo: Visibility | undefined,
  { queue, owner }: Pick<JobRow, "queue" | "owner">,
): boolean {
  return !visibleTo || owner === visibleTo.owner || visibleTo.queues.includes(queue);
}

/** Each part that is given and not empty narrows the rest. */
export interface JobFilter {
  readonly queue?: string;
  readonly jobSet?: string;
  readonly owner?: string;
  readonly states?: readonly JobState[];
  readonly externalUri?: string;
  /** Part of the name. No index finds it, so bound the search with `from`. */
  readonly name?: string;
  /** Without those submitted before this position. */
  readonly from?: number;
  readonly visibleTo?: Visibility | undefined;
  /** Without those that are over, and were by this position. */
  readonly endedAfter?: number | undefined;
  /** As they were at this position. */
  readonly at?: number;
}

const ALL_STATES: JobState[] = JobStateSchema.values.slice(1).map(({ number }) => number);

/** So many jobs can each be looked at in a few milliseconds. */
const FEW_JOBS = 5_000;

/** `queues` is what an index can make of the part of a visibility that is not the viewer's own. */
type Search = JobFilter & { readonly queues?: readonly string[] };

export const STATE_THEN = `CASE WHEN since <= :at THEN jobs.state ELSE
  (SELECT state FROM events WHERE events.job = jobs.job AND position <= :at ORDER BY position DESC LIMIT 1) END`;

const columns = (state: string): string =>
  `SELECT job, id, queue, owner, ${state} AS state,
   (SELECT name FROM job_sets WHERE job_sets.job_set = jobs.job_set) AS jobSet`;

/** The parts of a name that ends as lists show a member of an array. A search for it decodes each namesake's event. */
export function memberNamed(name = ""): { stem: string; index: number } | undefined {
  const [, stem, index] = /^(.*\[)(\d+)\]$/.exec(name.toLowerCase()) ?? [];
  return stem ? { stem, index: Number(index) } : undefined;
}

const IS_MEMBER = `instr(lower_name || '[', :stem)
  AND (SELECT array_index(position, data) FROM events WHERE position = jobs.job) = :index`;

function conditions(search: Search): string {
  const { queue, queues, jobSet, owner, externalUri, name, from, endedAfter, visibleTo } = search;
  const parts = [
    queue && "queue = :queue",
    queues && "queue IN (SELECT value FROM json_each(:queues))",
    jobSet &&
      `job_set IN (SELECT job_set FROM job_sets WHERE name = :jobSet${queue ? " AND queue = :queue" : ""})`,
    owner && "owner = :owner",
    externalUri && "external_uri = :externalUri",
    name && `(instr(lower_name, :name)${memberNamed(name) ? ` OR ${IS_MEMBER}` : ""})`,
    from && "job >= :from",
    endedAfter && `(+jobs.since > :endedAfter OR +jobs.state < ${JobState.SUCCEEDED})`,
    visibleTo && "(+owner = :viewer OR +queue IN (SELECT value FROM json_each(:visibleQueues)))",
  ];
  return ["job < :before", ...parts.filter(Boolean)].join(" AND ");
}

function hasFewJobs(views: Views, owner: string): boolean {
  return !views.get(`SELECT 1 FROM jobs WHERE owner = ? LIMIT 1 OFFSET ${FEW_JOBS}`, owner);
}

/** The index that is likely to narrow most, or nothing if that is the one on states. */
function indexFor(
  views: Views,
  { jobSet, owner, externalUri, queue, queues, states }: Search,
): string | undefined {
  if (externalUri) return "INDEXED BY jobs_by_uri";
  if (jobSet) return "INDEXED BY jobs_by_set";
  if (owner && (!states?.length || hasFewJobs(views, owner))) return "INDEXED BY jobs_by_owner";
  return queue || queues || states?.length ? undefined : "NOT INDEXED";
}

/** The SQL for the jobs that are still in `:state`. */
function stillIn(state: JobState, filter: Search): string {
  // Most jobs succeed, so an owner narrows more than that state does.
  const byOwner = filter.owner && state === JobState.SUCCEEDED;
  const queues = byOwner || filter.queue || filter.queues ? "" : "AND queue IN (SELECT name FROM queues)";
  return `${columns("state")} FROM jobs INDEXED BY ${byOwner ? "jobs_by_owner" : "jobs_by_state"}
    WHERE state = :state ${queues} AND since <= :at AND ${conditions(filter)} ORDER BY job DESC LIMIT :limit`;
}

/** The SQL for the jobs that were in `:state` at `:at`, and have left it since. */
function onceIn(state: JobState, filter: Search): string {
  const order = isAnchoredAtJob(state) ? "anchor" : "spans.job";
  const covers = isAnchoredAtJob(state) ? COVERS.replace("anchor <= :at", "anchor < :before") : COVERS;
  return `${columns("spans.state")} FROM spans CROSS JOIN jobs USING (job)
    WHERE ${covers} AND ${conditions(filter)} ORDER BY ${order} DESC LIMIT :limit`;
}

function newest(rows: readonly JobRow[], limit: number): JobRow[] {
  const distinct = [...new Map(rows.map((row) => [row.job, row])).values()];
  return distinct.sort((a, b) => b.job - a.job).slice(0, limit < 0 ? undefined : limit);
}

function parametersOf({ states, queues, visibleTo, name, at = NOW, ...texts }: Search, before: number) {
  return {
    ...{ ...texts, at, before: Math.min(before, at + 1), name: name?.toLowerCase(), ...memberNamed(name) },
    ...{ states: JSON.stringify(states), queues: JSON.stringify(queues) },
    ...{ viewer: visibleTo?.owner, visibleQueues: JSON.stringify(visibleTo?.queues) },
  };
}

/** The SQL that looks at each job that the index gives. */
function scan(index: string, filter: Search): string {
  const inStates = filter.states?.length ? `AND ${STATE_THEN} IN (SELECT value FROM json_each(:states))` : "";
  return `FROM jobs ${index} WHERE ${conditions(filter)} ${inStates}`;
}

function search(views: Views, filter: Search, limit: number, before: number): JobRow[] {
  const { states = [], at = NOW } = filter;
  const parameters = { ...parametersOf(filter, before), limit };
  const index = indexFor(views, filter);
  if (index)
    return views.all(
      `${columns(STATE_THEN)} ${scan(index, filter)} ORDER BY job DESC LIMIT :limit`,
      parameters,
    );
  const levels = at === NOW ? [] : levelsWithin(views.position());
  const rows = [...new Set(states.length > 0 ? states : ALL_STATES)].flatMap((state) => [
    ...views.all<JobRow>(stillIn(state, filter), { ...parameters, state }),
    ...levels.flatMap((level) =>
      views.all<JobRow>(onceIn(state, filter), { ...parameters, ...level, state }),
    ),
  ]);
  return newest(rows, limit);
}

/** Newest first, from the job before position `before`. A limit of -1 is none. */
export function listJobs(views: Views, filter: JobFilter, limit = -1, before = NOW): JobRow[] {
  const { visibleTo, ...rest } = filter;
  if (!visibleTo || filter.owner || filter.jobSet || filter.externalUri)
    return search(views, filter, limit, before);
  // Someone who may see little would otherwise pass over everyone else's jobs.
  const queues = visibleTo.queues.filter((name) => !filter.queue || name === filter.queue);
  const own = search(views, { ...rest, owner: visibleTo.owner }, limit, before);
  const others = queues.length > 0 ? search(views, { ...rest, queue: "", queues }, limit, before) : [];
  return newest([...own, ...others], limit);
}

/** It looks at every job from `from` on, so bound it with that. */
export function countJobs(views: Views, filter: JobFilter, before: number, withIds: boolean) {
  const sql = `SELECT queue, owner, ${STATE_THEN} AS state, count(*) AS count,
    ${withIds ? "group_concat(id)" : "NULL"} AS ids
    ${scan(indexFor(views, { ...filter, states: [] }) ?? "NOT INDEXED", filter)} GROUP BY 1, 2, 3`;
  return views
    .all<Pick<JobRow, "queue" | "owner" | "state"> & { count: number; ids: string | null }>(
      sql,
      parametersOf(filter, before),
    )
    .map(({ ids, ...group }) => ({ ...group, jobIds: ids?.split(",") ?? [] }));
}

/** The `from` that leaves so many jobs before `before`, or 0 if that reaches the first job. */
export function searchStart(views: Views, before: number, jobs: number): number {
  const sql = `SELECT job FROM jobs WHERE number > 1
    AND number = (SELECT number FROM jobs WHERE job < ? ORDER BY job DESC LIMIT 1) - ?`;
  return views.get<Pick<JobRow, "job">>(sql, before, jobs - 1)?.job ?? 0;
}
