import { decodeEntry } from "../../domain/entry.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import type { Job } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { ACTIVE_STATES, COUNTS_AT } from "../job-counts.js";
import { jobFrom } from "../job-fold.js";
import { UNSUCCESSFUL } from "../jobs.js";
import type { Views } from "../views.js";
import { Contacts } from "./contacts.js";
import { eventAt, eventsOfJob } from "./events.js";
import type { JobRow } from "./job-list.js";
import { NOW } from "./now.js";

export const UNFINISHED_STATES = [JobState.QUEUED, ...ACTIVE_STATES];

export function hasEnded(state: JobState): boolean {
  return !UNFINISHED_STATES.includes(state);
}

const JOBS = `SELECT job, id, jobs.queue, name AS jobSet, owner, state FROM jobs CROSS JOIN job_sets USING (job_set)`;

/** An id starts with the time, whose first digit is 0 until the year 3084. So no number is the start of an id. */
export function isJobNumber(text: string): boolean {
  return /^[1-9]\d{0,14}$/.test(text);
}

/** Takes a whole id or a number. */
export function findJob(views: Views, id: string): JobRow | undefined {
  return isJobNumber(id)
    ? views.get(`${JOBS} WHERE number = ?`, Number(id))
    : views.get(`${JOBS} WHERE id = ?`, id);
}

/** Takes whole ids, and leaves out those that no job has. */
export function findJobs(views: Views, ids: readonly string[]): (JobRow & { readonly number: number })[] {
  return views.all(
    `SELECT job, jobs.id, jobs.queue, name AS jobSet, owner, state, number FROM json_each(?)
     CROSS JOIN jobs ON jobs.id = value CROSS JOIN job_sets USING (job_set)`,
    JSON.stringify(ids),
  );
}

/** Of a job set's jobs that ended in a state other than success, oldest first. An empty owner is any. */
export function unsuccessfulJobs(
  views: Views,
  { queue, jobSet, owner }: Pick<JobRow, "queue" | "jobSet" | "owner">,
  states: readonly JobState[],
): Iterable<Pick<JobRow, "job" | "id" | "state">> {
  return views.iterate(
    `SELECT job, id, state FROM jobs WHERE job IN (
       SELECT job FROM jobs INDEXED BY jobs_unsuccessful
       WHERE job_set = (SELECT job_set FROM job_sets WHERE name = :jobSet AND queue = :queue) AND ${UNSUCCESSFUL}
       AND state IN (SELECT value FROM json_each(:states)) AND :owner IN (owner, '')
     ) ORDER BY job`,
    { queue, jobSet, owner, states: JSON.stringify(states) },
  );
}

export function jobRowAt(views: Views, job: number): JobRow | undefined {
  return views.get(`${JOBS} WHERE job = ?`, job);
}

/** Takes a number, an id or a prefix that only one job has, in either case. */
export function requireJob(views: Views, idOrPrefix: string): JobRow {
  const prefix = idOrPrefix.toLowerCase();
  const [row, other] =
    prefix && !isJobNumber(prefix)
      ? views.all<JobRow>(`${JOBS} WHERE id >= ? AND id < ? LIMIT 2`, prefix, `${prefix}~`)
      : [findJob(views, prefix)];
  if (!row) {
    const hint =
      findJobSets(views, "", idOrPrefix).length > 0 ? "; for the job set of that name, use --job-set" : "";
    throw new Refusal("not-found", `job ${quoted(idOrPrefix)} does not exist${hint}`);
  }
  if (other)
    throw new Refusal("invalid", `more than one job's id starts with ${quoted(idOrPrefix)}; give more of it`);
  return row;
}

/** The job with its runs and its spec. */
export function readJob(
  views: Views,
  { job }: Pick<JobRow, "job">,
  at = NOW,
  contacts = new Contacts(views),
): Job {
  const read = jobFrom(eventsOfJob(views, job, at));
  read.number = views.get<{ number: number }>("SELECT number FROM jobs WHERE job = ?", job)?.number ?? 0;
  contacts.mark(read, at);
  return read;
}

export type NumberedSubmission = JobSubmitted & { readonly number: number };

/** By job id. Jobs that have not been projected are left out. */
export function submissionsOf(views: Views, ids: Iterable<string>): Map<string, NumberedSubmission> {
  const rows = views.all<{ job: number; number: number; data: Uint8Array }>(
    `SELECT jobs.job, number, data FROM json_each(?) CROSS JOIN jobs ON jobs.id = value
     CROSS JOIN events ON position = jobs.job`,
    JSON.stringify([...ids]),
  );
  const submissions = new Map<string, NumberedSubmission>();
  for (const { job, number, data } of rows) {
    const { area } = decodeEntry(job, data).event;
    if (area.case === "jobs" && area.value.kind.case === "jobSubmitted")
      submissions.set(area.value.jobId, { ...area.value.kind.value, number });
  }
  return submissions;
}

export function readSubmission(views: Views, { job }: Pick<JobRow, "job">): JobSubmitted | undefined {
  const area = eventAt(views, job)?.area;
  return area?.case === "jobs" && area.value.kind.case === "jobSubmitted" ? area.value.kind.value : undefined;
}

export interface JobSetRow {
  readonly jobSet: number;
  readonly queue: string;
  readonly name: string;
}

/** With no queue, the sets of that name in every queue. */
export function findJobSets(views: Views, queue: string, name: string): JobSetRow[] {
  const sql =
    "SELECT job_set AS jobSet, queue, name FROM job_sets WHERE name = ? AND ? IN (queue, '') ORDER BY queue";
  return views.all(sql, name, queue);
}

/** With an owner, only the sets that have a job of theirs count. */
export function requireJobSet(views: Views, queue: string, name: string, owner = ""): JobSetRow {
  const sets = findJobSets(views, queue, name);
  const sql = "SELECT 1 FROM jobs INDEXED BY jobs_by_set WHERE job_set = ? AND owner = ? LIMIT 1";
  const [set, ...others] = sets.filter(({ jobSet }) => owner === "" || views.get(sql, jobSet, owner));
  if (!set) {
    const what = `job set ${quoted(name)}`;
    const where = queue && ` in queue ${quoted(queue)}`;
    throw new Refusal(
      "not-found",
      sets.length === 0
        ? `${what} does not exist${where}`
        : `${what}${where} has no job of ${quoted(owner)}; for others' jobs, add --owner USER or --all`,
    );
  }
  if (others.length === 0) return set;
  const queues = [set, ...others].slice(0, 5).map((each) => quoted(each.queue));
  throw new Refusal(
    "invalid",
    `job set ${quoted(name)} is in several queues (${queues.join(", ")}); name one`,
  );
}

export interface JobCounts {
  readonly queued: number;
  /** Those that hold capacity. */
  readonly active: number;
}

const COUNTS = `total(state = ${JobState.QUEUED}) AS queued, total(state != ${JobState.QUEUED}) AS active`;
const UNFINISHED_IN_QUEUE = `state IN (${UNFINISHED_STATES.join()}) AND jobs.queue = ?`;

/** By queue. One with no unfinished job is left out. */
export function countJobs(views: Views, at = NOW): Map<string, JobCounts> {
  return new Map(views.all<JobCounts & { queue: string }>(COUNTS_AT, { at }).map((row) => [row.queue, row]));
}

/** The queue's job sets that have unfinished jobs, by name. */
export function countJobsBySet(views: Views, queue: string): (JobCounts & { name: string })[] {
  const from = "FROM jobs CROSS JOIN job_sets USING (job_set)";
  return views.all(
    `SELECT name, ${COUNTS} ${from} WHERE ${UNFINISHED_IN_QUEUE} GROUP BY name ORDER BY name`,
    queue,
  );
}
