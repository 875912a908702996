import type { Caller } from "../../domain/access/caller.js";
import { isAllowed, requireVerb } from "../../domain/access/permissions.js";
import type { EndedJob, FailedDependencies } from "../../domain/jobs/admission.js";
import { isSuccess } from "../../domain/jobs/dependencies.js";
import { type Submission, type Submitted, submitJobs } from "../../domain/jobs/submit.js";
import { invalid, quoted, Refusal } from "../../domain/refusal.js";
import { intoReservations } from "../../domain/workflows/reserving/admit.js";
import type { State } from "../../domain/workflows/state.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Dependency, JobSetName } from "../../gen/muster/v1/spec_pb.js";
import { findJob, type JobRow, listJobs, requireJobSet } from "../../projections/queries/jobs.js";
import { findQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../cell.js";
import type { CommandContext } from "../engine/term.js";
import { watchableJob } from "./visibility.js";

/** Each distinct dependency is looked up once, however many jobs of an array have it. */
function memoized<Result>(find: (dependency: Dependency) => Result): (dependency: Dependency) => Result {
  const found = new Map<string, Result>();
  return (dependency) => {
    const key = JSON.stringify(dependency.on);
    const result = found.get(key) ?? find(dependency);
    found.set(key, result);
    return result;
  };
}

/** People may share a set's name, and nobody's job should hang on jobs that they cannot see. */
function resolveSet(views: Views, caller: Caller, named: JobSetName): JobSetName {
  const { queue, name } = requireJobSet(views, named.queue, named.name);
  const config = findQueue(views, queue);
  const owner = named.owner || (isAllowed(caller, config, "watch") ? "" : caller.user);
  requireVerb(caller, config, "watch", owner);
  if (owner && listJobs(views, { queue, jobSet: name, owner }, 1).length === 0)
    throw new Refusal("not-found", `job set ${quoted(name)} has no job of ${quoted(owner)}`);
  return { ...named, queue, owner };
}

function resolveEach(views: Views, caller: Caller, jobs: readonly NewJob[]): void {
  const resolve = memoized(({ on }): Dependency["on"] => {
    if (on.case === "jobId") return { case: "jobId", value: watchableJob(views, caller, on.value).id };
    if (on.case === undefined) throw invalid("", "names neither a job nor a job set");
    return { case: "jobSet", value: resolveSet(views, caller, on.value) };
  });
  for (const [index, { spec }] of jobs.entries()) {
    try {
      for (const dependency of spec?.after ?? []) dependency.on = resolve(dependency);
    } catch (error) {
      throw error instanceof Refusal
        ? new Refusal(error.code, error.problem, `jobs[${index}].spec.after`)
        : error;
    }
  }
}

/** Replaces id prefixes by ids, and gives each job set its queue and owner. */
export async function resolveDependencies(core: Core, caller: Caller, { jobs }: Submission): Promise<void> {
  if (jobs.some(({ spec }) => spec?.after.length))
    await core.query((views) => resolveEach(views, caller, jobs));
}

type Home = Pick<JobRow, "queue" | "jobSet" | "owner">;

/** Answers from the read models and, above their position, from the writer's memory. */
export function failedDependenciesIn(
  views: Views,
  { jobs }: State,
  context: CommandContext,
): FailedDependencies {
  return memoized(({ on }): EndedJob[] => {
    const isMeant = (id: string, home: Home | undefined): boolean =>
      on.case === "jobSet"
        ? on.value.queue === home?.queue &&
          on.value.name === home.jobSet &&
          ["", home.owner].includes(on.value.owner)
        : on.value === id;
    const states = [JobState.FAILED, JobState.CANCELLED];
    const rows =
      on.case === "jobSet"
        ? listJobs(views, { queue: on.value.queue, jobSet: on.value.name, owner: on.value.owner, states })
        : [findJob(views, on.value ?? "") ?? []].flat();
    const outcomes = new Map(rows.map(({ id, state }) => [id, state]));
    const submitted = new Map<string, Home>();
    for (const { area } of context.unprojected()) {
      if (area.case !== "jobs") continue;
      const { jobId, kind } = area.value;
      if (kind.case === "jobSubmitted") submitted.set(jobId, kind.value);
      if (kind.case !== "jobEnded") continue;
      const home = submitted.get(jobId) ?? findJob(views, jobId);
      if (isMeant(jobId, home)) outcomes.set(jobId, kind.value.state);
    }
    return [...outcomes].flatMap(([id, state]) =>
      jobs.byId.has(id) || isSuccess(state) ? [] : { id, state },
    );
  });
}

/** Stores all of the submission or none of it. The result is in the order of its jobs. */
export async function submit(core: Core, caller: Caller, submission: Submission): Promise<Submitted[]> {
  await resolveDependencies(core, caller, submission);
  return core.engine.execute(caller, (state, context) =>
    submitJobs(state.jobs, context, {
      ...submission,
      jobs: intoReservations(state, caller, submission.jobs),
      failedDependencies: failedDependenciesIn(core.views, state, context),
    }),
  );
}
