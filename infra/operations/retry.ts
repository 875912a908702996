import type { Caller } from "../../domain/access/caller.js";
import { payloadsOf } from "../../domain/jobs/payloads.js";
import { type Retried, vetRetry } from "../../domain/jobs/retry.js";
import { MAX_JOBS_PER_REQUEST } from "../../domain/jobs/submit.js";
import { Refusal } from "../../domain/refusal.js";
import { mayRunTwice } from "../../domain/workflows/silent-nodes.js";
import type { Job, RetryJobsRequest } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { JobRow } from "../../projections/queries/job-list.js";
import { readJob, readSubmission } from "../../projections/queries/jobs.js";
import { isOutOfContact } from "../../projections/queries/nodes.js";
import { NOW } from "../../projections/queries/now.js";
import type { Views } from "../../projections/views.js";
import type { Cell } from "../effects/cell.js";
import { pacedMap } from "../support/pacing.js";
import { admit } from "./admit.js";
import { rowsOf, watchable } from "./selector.js";

/** A job that was cancelled on a silent node has ended without its agent's word. */
function requireGone(views: Views, { id, spec, runs }: Job): void {
  const pod = runs
    .at(-1)
    ?.pods.find(({ exit, node }) => exit?.unconfirmed && node && isOutOfContact(views, node));
  if (!pod || (spec && mayRunTwice(spec))) return;
  const node = pod.node?.name;
  throw new Refusal(
    "wrong-state",
    `job ${id} may still be running on node ${node}, which is out of contact; wait for its agent, or have an admin run "muster node remove ${node}"`,
  );
}

function retriable(views: Views, row: JobRow): Retried[] {
  const job = readJob(views, row);
  requireGone(views, job);
  const submitted = readSubmission(views, row);
  return submitted ? [{ id: job.id, submitted, priority: job.priority, attempts: job.runs.length }] : [];
}

/** Returns the ids of the jobs that are in their queues again. */
export async function retry(
  core: Cell,
  caller: Caller,
  { selector, failedOnly }: RetryJobsRequest,
): Promise<string[]> {
  const rows = (await rowsOf(core, await watchable(core, caller, selector), NOW))
    .filter(({ state }) => state === JobState.FAILED || (state === JobState.CANCELLED && !failedOnly))
    .sort((a, b) => a.job - b.job);
  if (rows.length > MAX_JOBS_PER_REQUEST) {
    throw new Refusal(
      "invalid",
      `${rows.length} jobs are too many to retry at once; the limit is ${MAX_JOBS_PER_REQUEST}`,
    );
  }
  const retried = (await pacedMap(rows, (row) => retriable(core.views, row))).flat();
  const jobs = retried.map(({ submitted }) => submitted);
  const returning = new Set(rows.map(({ id }) => id));
  return core.payloads.whileKept(
    retried.flatMap(({ id, submitted }) => payloadsOf(submitted).map((payload) => ({ ...payload, id }))),
    ({ id, noun }) =>
      new Refusal(
        "wrong-state",
        `the ${noun} of job ${id} has been deleted, as it is some time after a job ends (serve --keep-payloads): submit the job again`,
      ),
    () =>
      admit(core, caller, {
        jobs,
        returning,
        vet: (state, context) => vetRetry(state.jobs, context, retried),
      }),
  );
}
