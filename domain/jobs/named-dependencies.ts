// What a submission's `after` names, among jobs that may have ended long ago.

import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Dependency, JobSetName } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../access/caller.js";
import { isAllowed, requireVerb } from "../access/permissions.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import type { EndedJob, FailedDependencies } from "./admission.js";
import { isSuccess } from "./dependencies.js";
import type { Jobs } from "./state.js";

interface Home {
  readonly queue: string;
  readonly jobSet: string;
  readonly owner: string;
}

/** What the read models know of all jobs, ended ones too. An empty owner is any. */
export interface PastJobs {
  /** Throws unless the caller may watch one job with this id or prefix. */
  watchableId(caller: Caller, idOrPrefix: string): string;
  /** The queue that holds the set. Throws if none or several do. */
  queueOfSet(set: JobSetName): { readonly name: string; readonly config: Queue | undefined };
  hasJobs(home: Home): boolean;
  unsuccessfulIn(home: Home): EndedJob[];
  find(id: string): (Home & EndedJob) | undefined;
}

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
function resolveSet(past: PastJobs, caller: Caller, named: JobSetName): JobSetName {
  const { name: queue, config } = past.queueOfSet(named);
  const owner = named.owner || (isAllowed(caller, config, "watch") ? "" : caller.user);
  requireVerb(caller, config, "watch", owner);
  if (owner && !past.hasJobs({ queue, jobSet: named.name, owner }))
    throw new Refusal("not-found", `job set ${quoted(named.name)} has no job of ${quoted(owner)}`);
  return { ...named, queue, owner };
}

/** Replaces id prefixes by ids, and gives each job set its queue and owner. */
export function resolveNames(past: PastJobs, caller: Caller, jobs: readonly NewJob[]): void {
  const resolve = memoized(({ on }): Dependency["on"] => {
    if (on.case === "jobId") return { case: "jobId", value: past.watchableId(caller, on.value) };
    if (on.case === undefined) throw invalid("", "names neither a job nor a job set");
    return { case: "jobSet", value: resolveSet(past, caller, on.value) };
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

/** `unprojected` gives the events that `past` has yet to see. */
export function failedDependenciesOf(
  past: PastJobs,
  jobs: Jobs,
  unprojected: () => Iterable<Event>,
): FailedDependencies {
  return memoized(({ on }): EndedJob[] => {
    const isMeant = (id: string, home: Home | undefined): boolean =>
      on.case === "jobSet"
        ? on.value.queue === home?.queue &&
          on.value.name === home.jobSet &&
          ["", home.owner].includes(on.value.owner)
        : on.value === id;
    const rows =
      on.case === "jobSet"
        ? past.unsuccessfulIn({ queue: on.value.queue, jobSet: on.value.name, owner: on.value.owner })
        : [past.find(on.value ?? "") ?? []].flat();
    const outcomes = new Map(rows.map(({ id, state }) => [id, state]));
    const submitted = new Map<string, Home>();
    for (const { area } of unprojected()) {
      if (area.case !== "jobs") continue;
      const { jobId, kind } = area.value;
      if (kind.case === "jobSubmitted") submitted.set(jobId, kind.value);
      if (kind.case !== "jobEnded") continue;
      const home = submitted.get(jobId) ?? past.find(jobId);
      if (isMeant(jobId, home)) outcomes.set(jobId, kind.value.state);
    }
    return [...outcomes].flatMap(([id, state]) =>
      jobs.byId.has(id) || isSuccess(state) ? [] : { id, state },
    );
  });
}
