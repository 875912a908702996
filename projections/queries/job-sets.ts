import type { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Views } from "../views.js";
import { STATE_THEN } from "./job-list.js";

export const PAGE_TRIALS = 2_000;

export interface TrialRow {
  readonly job: number;
  readonly number: number;
  readonly state: JobState;
}

export interface TrialFilter {
  /** A row of `job_sets`. */
  readonly jobSet: number;
  /** Empty for anyone. */
  readonly owner: string;
  readonly at: number;
}

/** A page of a set's jobs as they were at a position, newest first, from the job before position `before`. */
export function listTrials(views: Views, filter: TrialFilter, before = filter.at + 1): TrialRow[] {
  return views.all(
    `SELECT job, number, ${STATE_THEN} AS state FROM jobs INDEXED BY jobs_by_set
     WHERE job_set = :jobSet AND job < :before AND :owner IN (owner, '') ORDER BY job DESC LIMIT ${PAGE_TRIALS}`,
    { ...filter, before },
  );
}
