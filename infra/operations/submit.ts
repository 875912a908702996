import type { Caller } from "../../domain/access/caller.js";
import type { FailedDependencies } from "../../domain/jobs/admission.js";
import { failedDependenciesOf, type PastJobs, resolveNames } from "../../domain/jobs/named-dependencies.js";
import { type Submission, type Submitted, submitJobs } from "../../domain/jobs/submit.js";
import { checkJobspecFiles } from "../../domain/workflows/federation/matching.js";
import { intoReservations } from "../../domain/workflows/reserving/admit.js";
import type { State } from "../../domain/workflows/state.js";
import { listJobs } from "../../projections/queries/job-list.js";
import { findJobs, requireJobSet, unsuccessfulJobs } from "../../projections/queries/jobs.js";
import { findQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import type { CommandContext } from "../engine/term.js";
import { watchableJob } from "./visibility.js";

function pastJobsIn(views: Views): PastJobs {
  return {
    watchableId: (caller, id) => watchableJob(views, caller, id).id,
    queueOfSet(set) {
      const { queue } = requireJobSet(views, set.queue, set.name, set.owner);
      return { name: queue, config: findQueue(views, queue) };
    },
    hasJobs: (home) => listJobs(views, home, 1).length > 0,
    oldestIn(home, states, counts) {
      for (const job of unsuccessfulJobs(views, home, states)) if (counts(job.id)) return job;
      return undefined;
    },
    find: (ids) => new Map(findJobs(views, ids).map((row) => [row.id, row])),
  };
}

/** Replaces id prefixes by ids, and gives each job set its queue and owner. */
export async function resolveDependencies(core: Core, caller: Caller, { jobs }: Submission): Promise<void> {
  if (jobs.some(({ spec }) => spec?.after.length))
    await core.query((views) => resolveNames(pastJobsIn(views), caller, jobs));
}

/** Answers from the read models and, above their position, from the writer's memory. */
export function failedDependenciesIn(
  views: Views,
  { jobs }: State,
  context: CommandContext,
  returning?: ReadonlySet<string>,
): FailedDependencies {
  return failedDependenciesOf(pastJobsIn(views), jobs, () => context.unprojected(), returning);
}

/** Stores all of the submission or none of it. The result is in the order of its jobs. */
export async function submit(core: Core, caller: Caller, submission: Submission): Promise<Submitted[]> {
  await resolveDependencies(core, caller, submission);
  const submitted = await core.engine.execute(caller, (state, context) => {
    checkJobspecFiles(state, submission.jobs);
    return submitJobs(state.jobs, context, {
      ...submission,
      jobs: intoReservations(state, caller, submission.jobs),
      failedDependencies: failedDependenciesIn(core.views, state, context),
    });
  });
  const known = submitted.flatMap(({ jobId, duplicate }) => (duplicate ? jobId : []));
  if (known.length === 0) return submitted;
  const numbers = new Map(
    (await core.query((views) => findJobs(views, known))).map((row) => [row.id, row.number]),
  );
  return submitted.map((job) => ({ ...job, number: numbers.get(job.jobId) ?? job.number }));
}
