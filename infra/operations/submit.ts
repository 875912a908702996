import type { Caller } from "../../domain/access/caller.js";
import { nameResolver, type PastJobs } from "../../domain/jobs/named-dependencies.js";
import { type Submission, type Submitted, vetSubmission } from "../../domain/jobs/submit.js";
import { checkJobspecFiles } from "../../domain/workflows/federation/matching.js";
import { intoReservations } from "../../domain/workflows/reserving/admit.js";
import { listJobs } from "../../projections/queries/job-list.js";
import { findJobs, requireJobSet } from "../../projections/queries/jobs.js";
import { findQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { ignore } from "../support/async.js";
import { pacedMap } from "../support/pacing.js";
import { admit } from "./admit.js";
import { watchableJob } from "./visibility.js";

function pastJobsIn(views: Views): PastJobs {
  return {
    watchableId: (caller, id) => watchableJob(views, caller, id).id,
    queueOfSet(set) {
      const { queue } = requireJobSet(views, set.queue, set.name, set.owner);
      return { name: queue, config: findQueue(views, queue) };
    },
    hasJobs: (home) => listJobs(views, home, 1).length > 0,
  };
}

/** Replaces id prefixes by ids, and gives each job set its queue and owner. */
export async function resolveDependencies(core: Core, caller: Caller, { jobs }: Submission): Promise<void> {
  if (!jobs.some(({ spec }) => spec?.after.length)) return;
  await core.query(ignore);
  await pacedMap([...jobs.keys()], nameResolver(pastJobsIn(core.views), caller, jobs));
}

/** Stores all of the submission or none of it. The result is in the order of its jobs. */
export async function submit(core: Core, caller: Caller, submission: Submission): Promise<Submitted[]> {
  await resolveDependencies(core, caller, submission);
  const submitted = await admit(core, caller, {
    jobs: submission.jobs,
    vet(state, context) {
      checkJobspecFiles(state, submission.jobs);
      const jobs = intoReservations(state, caller, submission.jobs);
      return vetSubmission(state.jobs, context, { ...submission, jobs });
    },
  });
  if (!submitted.some(({ duplicate }) => duplicate)) return submitted;
  await core.query(ignore);
  return pacedMap(submitted, (job) =>
    job.duplicate ? { ...job, number: findJobs(core.views, [job.jobId])[0]?.number ?? 0 } : job,
  );
}
