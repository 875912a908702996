import { create } from "@bufbuild/protobuf";
import type { JobEnded, JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import { type Dependency, type JobSetName, Outcome } from "../../gen/muster/v1/spec_pb.js";
import { quoted } from "../refusal.js";
import { plural } from "../text.js";
import { doom } from "./fates.js";
import { joinHeapIfReady } from "./ready-heaps.js";
import type { AwaitedJobs, Fate, Job, Jobs, Wait } from "./state.js";

const MAX_NAMED = 3;

const ENDINGS: Partial<Record<JobState, string>> = {
  [JobState.CANCELLED]: "was cancelled",
  [JobState.HANDED_OVER]: "was only handed over to a site, so its result is unknown",
};

const MUST: Record<Outcome, string> = {
  [Outcome.UNSPECIFIED]: "succeed",
  [Outcome.ANY]: "end",
  [Outcome.FAILURE]: "end, and not all succeed,",
  [Outcome.START]: "start",
};

function cancelledFor(message: string): Fate {
  return { state: JobState.CANCELLED, failure: create(FailureSchema, { cause: Cause.DEPENDENCY, message }) };
}

/** The fate of a job whose dependency ended in this state. */
export function dependencyFate(jobId: string, state: JobState): Fate {
  return cancelledFor(`it depends on job ${jobId}, which ${ENDINGS[state] ?? "failed"}`);
}

function nothingFailed(name: string): Fate {
  return cancelledFor(`it was to run after a failure, but ${name} succeeded`);
}

function oldestSequence({ jobs }: AwaitedJobs): number {
  return jobs.values().next().value?.sequence ?? Number.POSITIVE_INFINITY;
}

/** An empty `owner` stands for everyone. */
function awaitedIn(jobs: Jobs, { queue, name, owner }: JobSetName): AwaitedJobs | undefined {
  const set = jobs.queues.get(queue)?.sets.get(name);
  if (!set) return undefined;
  const awaited = set.awaited.get(owner) ?? {
    setName: name,
    jobs: owner === "" ? set.jobs : new Set([...set.jobs].filter(({ shape }) => shape.owner === owner)),
    waits: new Set(),
    exposed: [],
  };
  set.awaited.set(owner, awaited);
  return awaited;
}

/** The job of that id, unless it has come as far as the outcome asks. */
function awaitedJob({ byId }: Jobs, id: string | undefined, outcome: Outcome): Job | undefined {
  const job = byId.get(id ?? "");
  const isMet = outcome === Outcome.START && job?.run?.pods.some(({ phase }) => phase === "started");
  return isMet ? undefined : job;
}

/** Whether a job that was submitted now would wait for the dependency. */
export function isOpen(jobs: Jobs, { on, outcome }: Dependency): boolean {
  if (on.case !== "jobSet") return !!awaitedJob(jobs, on.value, outcome);
  const { queue, name, owner } = on.value;
  for (const { shape } of jobs.queues.get(queue)?.sets.get(name)?.jobs ?? [])
    if (owner === "" || shape.owner === owner) return true;
  return false;
}

/** Sets `wait.on`, unless all that the dependency names has ended. */
function enlist(jobs: Jobs, wait: Wait, { on }: Dependency): void {
  if (on.case === "jobSet") {
    const awaited = awaitedIn(jobs, on.value);
    if (!awaited || oldestSequence(awaited) > wait.lastSequence) return;
    awaited.waits.add(wait);
    if (wait.outcome !== Outcome.ANY) awaited.exposed.push(wait);
    wait.on = awaited;
    return;
  }
  const other = awaitedJob(jobs, on.value, wait.outcome);
  if (!other || other === wait.job) return;
  other.dependents ??= [];
  other.dependents.push(wait);
  wait.on = other.id;
}

/** Makes a job that has just joined its set wait for its unfinished dependencies. */
export function waitForDependencies(jobs: Jobs, job: Job, submitted: JobSubmitted): void {
  job.set.awaited.get(job.shape.owner)?.jobs.add(job);
  if (!submitted.spec?.after.length) return;
  const lastSequence = job.sequence - 1 - submitted.siblingsBefore;
  const met = new Set(submitted.failuresMet);
  for (const [index, dependency] of submitted.spec.after.entries()) {
    const { on } = dependency;
    const outcome = met.has(index) ? Outcome.ANY : dependency.outcome;
    const wait: Wait = { job, on: undefined, lastSequence, outcome };
    enlist(jobs, wait, dependency);
    if (wait.on !== undefined) {
      job.waits ??= [];
      job.waits.push(wait);
      job.waitingFor++;
    } else if (outcome === Outcome.FAILURE) {
      const name = on.case === "jobSet" ? `job set ${quoted(on.value.name)}` : `job ${on.value}`;
      doom(jobs, job, nothingFailed(name));
    }
  }
}

/** All that the wait names has ended. */
function release(jobs: Jobs, wait: Wait): void {
  const { job, on, outcome } = wait;
  wait.on = undefined;
  if (outcome === Outcome.FAILURE)
    doom(jobs, job, nothingFailed(typeof on === "object" ? `job set ${quoted(on.setName)}` : `job ${on}`));
  if (--job.waitingFor !== 0) return;
  job.waits = undefined;
  joinHeapIfReady(job);
}

/** Lets go the jobs that waited for this one to start. */
export function tellOfStart(jobs: Jobs, started: Job): void {
  const met = started.dependents?.filter(({ outcome }) => outcome === Outcome.START);
  if (!met?.length) return;
  started.dependents = started.dependents?.filter(({ outcome }) => outcome !== Outcome.START);
  for (const wait of met) release(jobs, wait);
}

/** Lets go, or dooms, the jobs that waited for one that has just left its set. */
export function tellDependents(jobs: Jobs, ended: Job, { state, resultUnknown }: JobEnded): void {
  const { set, shape, sequence, dependents = [] } = ended;
  if (dependents.length === 0 && set.awaited.size === 0) return;
  const failed = state === JobState.FAILED || state === JobState.CANCELLED;
  const fate = failed || resultUnknown ? dependencyFate(ended.id, state) : undefined;
  const strike = (wait: Wait): void => {
    if (failed && wait.outcome !== Outcome.UNSPECIFIED) wait.outcome = Outcome.ANY;
    else if (fate) doom(jobs, wait.job, fate);
  };
  for (const wait of dependents) {
    strike(wait);
    release(jobs, wait);
  }
  for (const awaited of [set.awaited.get(""), set.awaited.get(shape.owner)]) {
    awaited?.jobs.delete(ended);
    if (!awaited?.waits.size) continue;
    const { waits, exposed } = awaited;
    // A job at a site may still be running, so even a wait for any outcome is not met.
    if (resultUnknown) for (const wait of waits) if (wait.lastSequence >= sequence) strike(wait);
    while (failed && (exposed.at(-1)?.lastSequence ?? 0) >= sequence) strike(exposed.pop() as Wait);
    const oldest = oldestSequence(awaited);
    for (const wait of waits) {
      if (wait.lastSequence >= oldest) break;
      waits.delete(wait);
      release(jobs, wait);
    }
    const kept = exposed.findIndex(({ on }) => on !== undefined);
    exposed.splice(0, kept < 0 ? exposed.length : kept);
  }
}

function nameOf(on: string | AwaitedJobs, lastSequence: number): string {
  if (typeof on === "string") return `job ${on}`;
  let left = 0;
  for (const { sequence } of on.jobs) {
    if (sequence > lastSequence) break;
    left++;
  }
  return `${plural(left, "job")} of job set ${quoted(on.setName)}`;
}

/** Such as "job 01jb2… must succeed first". Undefined if the job waits for no other. */
export function dependencyHold({ waits = [] }: Job): string | undefined {
  const open = waits.filter(({ on }) => on !== undefined);
  const parts = [...new Set(open.map(({ outcome }) => outcome))].map((outcome) => {
    const alike = open.filter((wait) => wait.outcome === outcome);
    const names = alike.slice(0, MAX_NAMED).map(({ on = "", lastSequence }) => nameOf(on, lastSequence));
    const more = alike.length > MAX_NAMED ? ` and ${alike.length - MAX_NAMED} more` : "";
    const must = outcome === Outcome.FAILURE && alike.every(({ on }) => typeof on === "string");
    return `${names.join(", ")}${more} must ${must ? "fail" : MUST[outcome]} first`;
  });
  return parts.join("; ") || undefined;
}
