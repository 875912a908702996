import type { Caller } from "../../domain/access/caller.js";
import { type Retried, retryJobs } from "../../domain/jobs/retry.js";
import { MAX_JOBS_PER_REQUEST } from "../../domain/jobs/submit.js";
import { Refusal } from "../../domain/refusal.js";
import type { RetryJobsRequest } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { readJob, readSubmission } from "../../projections/queries/jobs.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { failedDependenciesIn } from "./submit.js";
import { watchable } from "./watch-jobs.js";

function retriable(views: Views, caller: Caller, { selector, failedOnly }: RetryJobsRequest): Retried[] {
  const rows = watchable(views, caller, selector)
    .rows.filter(({ state }) => state === JobState.FAILED || (state === JobState.CANCELLED && !failedOnly))
    .sort((a, b) => a.job - b.job);
  if (rows.length > MAX_JOBS_PER_REQUEST) {
    throw new Refusal(
      "invalid",
      `${rows.length} jobs are too many to retry at once; the limit is ${MAX_JOBS_PER_REQUEST}`,
    );
  }
  return rows.flatMap((row) => {
    const { id, priority, runs } = readJob(views, row);
    const submitted = readSubmission(views, row);
    return submitted ? { id, submitted, priority, attempts: runs.length } : [];
  });
}

/** Returns the ids of the jobs that are in their queues again. */
export async function retry(core: Core, caller: Caller, request: RetryJobsRequest): Promise<string[]> {
  const retried = await core.query((views) => retriable(views, caller, request));
  return core.engine.execute(caller, (state, context) =>
    retryJobs(state.jobs, context, retried, failedDependenciesIn(core.views, state, context)),
  );
}
