// What a submission's `after` names, among jobs that may have ended long ago.

import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Dependency, JobSetName } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../access/caller.js";
import { isAllowed, requireVerb } from "../access/permissions.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import type { EndedJob, FailedDependencies } from "./admission.js";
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
  /** The queue in which the set has jobs of its owner, or of anyone. Throws if none or several do. */
  queueOfSet(set: JobSetName): { readonly name: string; readonly config: Queue | undefined };
  hasJobs(home: Home): boolean;
}

/** How they have ended. */
export interface EndedJobs {
  /** The oldest job in one of the states for which `counts` holds. */
  oldestIn(home: Home, states: readonly JobState[], counts: (id: string) => boolean): EndedJob | undefined;
  /** By id. Those that it has not seen are left out. */
  find(ids: readonly string[]): Map<string, Home & EndedJob>;
}

/** Each distinct dependency is looked up once, however many jobs of an array have it. */
function memoized<Result>(find: (dependency: Dependency) => Result): (dependency: Dependency) => Result {
  const found = new Map<string, Result>();
  return (dependency) => {
    const { on } = dependency;
    const key =
      on.case === "jobSet" ? JSON.stringify([on.value.queue, on.value.name, on.value.owner]) : `=${on.value}`;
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

/** Given the index of each job in turn, it replaces id prefixes by ids, and gives each job set its queue and owner. */
export function nameResolver(
  past: PastJobs,
  caller: Caller,
  jobs: readonly NewJob[],
): (index: number) => void {
  const resolve = memoized(({ on }): Dependency["on"] => {
    if (on.case === "jobId") return { case: "jobId", value: past.watchableId(caller, on.value) };
    if (on.case === undefined) throw invalid("", "names neither a job nor a job set");
    return { case: "jobSet", value: resolveSet(past, caller, on.value) };
  });
  return (index) => {
    const spec = jobs[index]?.spec;
    // The members of an array may share one list.
    if (spec?.after === jobs[index - 1]?.spec?.after) return;
    try {
      for (const dependency of spec?.after ?? []) dependency.on = resolve(dependency);
    } catch (error) {
      throw error instanceof Refusal
        ? new Refusal(error.code, error.problem, `jobs[${index}].spec.after`)
        : error;
    }
  };
}

const UNSUCCESSFUL = [[JobState.FAILED, JobState.CANCELLED], [JobState.HANDED_OVER]];

/** The latest ending of each job that has one in the events. */
function endingsIn(events: Iterable<Event>): Map<string, JobState> {
  const endings = new Map<string, JobState>();
  for (const { area } of events)
    if (area.case === "jobs" && area.value.kind.case === "jobEnded")
      endings.set(area.value.jobId, area.value.kind.value.state);
  return endings;
}

function setKey({ queue, jobSet, owner }: Home): string {
  return `${queue}\0${jobSet}\0${owner}`;
}

/** The jobs that did not succeed, under the key of their owner's part of their set and under that of the whole. */
function bySet(
  past: EndedJobs,
  events: Iterable<Event>,
  endings: Map<string, JobState>,
): Map<string, EndedJob[]> {
  const ended = [...endings].flatMap(([id, state]) => (state === JobState.SUCCEEDED ? [] : { id, state }));
  const homes: Map<string, Home> = past.find(ended.map(({ id }) => id));
  for (const { area } of events)
    if (area.case === "jobs" && area.value.kind.case === "jobSubmitted")
      homes.set(area.value.jobId, area.value.kind.value);
  const sets = new Map<string, EndedJob[]>();
  for (const job of ended) {
    const { queue = "", jobSet = "", owner = "" } = homes.get(job.id) ?? {};
    for (const key of [setKey({ queue, jobSet, owner }), setKey({ queue, jobSet, owner: "" })])
      if (!sets.get(key)?.push(job)) sets.set(key, [job]);
  }
  return sets;
}

/** `unprojected` gives the events that `past` has yet to see. The jobs in `returning` are being retried. */
export function failedDependenciesOf(
  past: EndedJobs,
  jobs: Jobs,
  unprojected: () => Iterable<Event>,
  returning: ReadonlySet<string> = new Set(),
): FailedDependencies {
  const hasEnded = (id: string): boolean => !jobs.byId.has(id) && !returning.has(id);
  let endings: Map<string, JobState> | undefined;
  let sets: Map<string, EndedJob[]> | undefined;
  return memoized(({ on }): EndedJob[] => {
    endings ??= endingsIn(unprojected());
    if (on.case !== "jobSet") {
      const id = on.value ?? "";
      const state = hasEnded(id) ? (endings.get(id) ?? past.find([id]).get(id)?.state) : undefined;
      return state === undefined || state === JobState.SUCCEEDED ? [] : [{ id, state }];
    }
    const home = { queue: on.value.queue, jobSet: on.value.name, owner: on.value.owner };
    sets ??= bySet(past, unprojected(), endings);
    const recent = sets.get(setKey(home)) ?? [];
    return UNSUCCESSFUL.flatMap((states) => {
      let oldest = past.oldestIn(home, states, (id) => hasEnded(id) && !endings?.has(id));
      for (const job of recent)
        if (states.includes(job.state) && hasEnded(job.id) && !(oldest && oldest.id < job.id)) oldest = job;
      return oldest ?? [];
    });
  });
}
