import { create } from "@bufbuild/protobuf";
import { Cause, type Failure, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import type { Dependency } from "../../gen/muster/v1/spec_pb.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import type { Fate, Gang, Job, JobSet, Jobs } from "./state.js";

/** An empty `owner` stands for everyone. */
export function isOwnedBy(job: Job, owner: string): boolean {
  return owner === "" || job.shape.owner === owner;
}

function oldestSequence(set: JobSet, owner: string): number {
  for (const job of set.jobs) if (isOwnedBy(job, owner)) return job.sequence;
  return Number.POSITIVE_INFINITY;
}

/** Makes the job wait for its unfinished dependencies: of a set, the jobs up to `lastSequence`. */
export function waitForDependencies(
  jobs: Jobs,
  job: Job,
  after: readonly Dependency[],
  lastSequence: number,
): void {
  for (const { on } of after) {
    const other = on.case === "jobId" ? jobs.byId.get(on.value) : undefined;
    if (other && other !== job) {
      other.dependents ??= [];
      other.dependents.push(job);
      job.waitingFor++;
    }
    if (on.case !== "jobSet") continue;
    const { queue, name, owner } = on.value;
    const set = jobs.queues.get(queue)?.sets.get(name);
    if (!set || oldestSequence(set, owner) > lastSequence) continue;
    const waiters = set.waiters.get(owner) ?? new Map<Job, number>();
    if (!waiters.has(job)) job.waitingFor++;
    set.waiters.set(owner, waiters.set(job, lastSequence));
  }
}

export function dependencyFailure(jobId: string, state: JobState): Failure {
  const how = state === JobState.CANCELLED ? "was cancelled" : "failed";
  return create(FailureSchema, {
    cause: Cause.DEPENDENCY,
    message: `it depends on job ${jobId}, which ${how}`,
  });
}

function doom(jobs: Jobs, job: Job, fate: Fate): void {
  if (job.fate || jobs.byId.get(job.id) !== job) return;
  job.fate = fate;
  leaveHeap(job);
  if (!job.run?.stopping) jobs.doomed.add(job);
}

function satisfy(job: Job): void {
  if (--job.waitingFor === 0) joinHeapIfReady(job);
}

export function isSuccess(state: JobState): boolean {
  return state === JobState.SUCCEEDED || state === JobState.HANDED_OVER;
}

/** Lets go, or dooms, the jobs that waited for one that has just left its set. */
export function tellDependents(jobs: Jobs, ended: Job, state: JobState): void {
  if (!ended.dependents && ended.set.waiters.size === 0) return;
  const fate = isSuccess(state)
    ? undefined
    : { state: JobState.CANCELLED, failure: dependencyFailure(ended.id, state) };
  for (const job of ended.dependents ?? []) {
    if (fate) doom(jobs, job, fate);
    else satisfy(job);
  }
  for (const owner of new Set(["", ended.shape.owner])) tellWaiters(jobs, ended, owner, fate);
}

function tellWaiters(jobs: Jobs, ended: Job, owner: string, fate: Fate | undefined): void {
  const waiters = ended.set.waiters.get(owner);
  if (!waiters) return;
  const oldest = oldestSequence(ended.set, owner);
  for (const [job, lastSequence] of waiters) {
    if (fate && ended.sequence <= lastSequence) doom(jobs, job, fate);
    else if (oldest > lastSequence) satisfy(job);
    else if (fate) continue;
    else break;
    waiters.delete(job);
  }
  if (waiters.size === 0) ended.set.waiters.delete(owner);
}

/** A gang stops together. */
export function breakGang(jobs: Jobs, gang: Gang, culprit: Job, failure: Failure | undefined): void {
  if (gang.broken) return;
  gang.broken = true;
  gang.closed = true;
  const cancelled = failure?.cause === Cause.CANCELLED || failure?.cause === Cause.DEPENDENCY;
  const fate = {
    state: cancelled ? JobState.CANCELLED : JobState.FAILED,
    failure: create(FailureSchema, {
      cause: Cause.GANG,
      message: `job ${culprit.id} of its gang ${cancelled ? "was cancelled" : `failed: ${failure?.message}`}`,
    }),
  };
  for (const member of gang.members) if (member !== culprit) doom(jobs, member, fate);
}
