import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Caller } from "../access/caller.js";
import { isAllowed, requireVerb, type Verb } from "../access/permissions.js";
import type { Decision, Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { jobEvent } from "./events.js";
import { requireQueue } from "./queues.js";
import type { Job, Jobs } from "./state.js";
import { checkPriority } from "./submit.js";

/** Jobs by whole id, or a job set, or a whole queue, or an owner's. Each part that is given narrows the rest. */
export interface Selection {
  readonly jobIds?: readonly string[];
  readonly queue?: string;
  readonly jobSet?: string;
  readonly owner?: string;
  readonly only?: (job: Job) => boolean;
}

/** A command on each of some jobs. */
export interface Steering {
  readonly verb: Verb;
  /** The command's own name, if it borrows another's permission. */
  readonly name?: string;
  /** For a command that raises time limits: the job's new one, in seconds. */
  readonly newLimitOf?: (job: Job) => number;
  /** Which of the selected jobs it is for. All by default. */
  applies?(job: Job): boolean;
  /** Throws to refuse the whole command, before any job is changed. */
  check?(job: Job, caller: Caller): void;
  /** Nothing, for a job that the command leaves as it is. */
  eventFor(job: Job, caller: Caller): Draft | Draft[] | undefined;
}

export function cancel(reason: string): Steering {
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  return {
    verb: "cancel",
    eventFor: (job) =>
      job.fate?.failure.cause === Cause.CANCELLED
        ? undefined
        : jobEvent(job.id, { case: "jobCancelRequested", value: { reason } }),
  };
}

export function reprioritize(priority: number): Steering {
  checkPriority(priority, "priority");
  return {
    verb: "reprioritize",
    eventFor: (job) => jobEvent(job.id, { case: "jobReprioritized", value: { priority } }),
  };
}

export function preempt(reason: string): Steering {
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  return {
    verb: "preempt",
    eventFor: (job, { user }) =>
      stopRun(job, Cause.PREEMPTED, `preempted by ${user}${reason && `: ${reason}`}`),
  };
}

/** Asks for the job's run to be stopped, unless it has none or has been asked already. */
export function stopRun({ id, run }: Job, cause: Cause, message: string): Draft | undefined {
  if (!run || run.stopping) return undefined;
  return jobEvent(id, { case: "runStopRequested", value: { runId: run.id, failure: { cause, message } } });
}

function candidates(jobs: Jobs, { jobIds = [], queue = "", jobSet = "", owner }: Selection): Iterable<Job> {
  const sets = queue === "" ? undefined : requireQueue(jobs, queue).sets;
  if (jobIds.length === 0) {
    if (sets && jobSet !== "") return sets.get(jobSet)?.jobs ?? [];
    if (sets) return [...jobs.byId.values()].filter(({ set }) => set.queue.sets === sets);
    if (owner && jobSet === "") return jobs.byId.values();
    throw invalid("selector", "name jobs by their ids, or a job set and its queue");
  }
  const found = [...new Set(jobIds)].flatMap((id) => jobs.byId.get(id) ?? []);
  const stray = found.find(
    ({ set }) => (sets && set.queue.sets !== sets) || (jobSet !== "" && set.name !== jobSet),
  );
  if (!stray) return found;
  const where = [queue && `queue ${quoted(queue)}`, jobSet && `job set ${quoted(jobSet)}`].filter(Boolean);
  throw new Refusal("not-found", `job ${stray.id} is not in ${where.join(", ")}`);
}

/**
 * The ids of the unfinished jobs that are selected. Refuses unless the caller may steer them all, except that
 * people may share a job set's name: of a set with some of the caller's jobs, it gives those that they may steer.
 */
export function select(jobs: Jobs, caller: Caller, selection: Selection, steering: Steering): string[] {
  const { owner, only, jobSet, jobIds } = selection;
  const ids: string[] = [];
  let denied: Job | undefined;
  for (const job of candidates(jobs, selection)) {
    if ((owner && job.shape.owner !== owner) || only?.(job) === false || steering.applies?.(job) === false)
      continue;
    if (isAllowed(caller, job.set.queue.config, steering.verb, job.shape.owner)) {
      steering.check?.(job, caller);
      ids.push(job.id);
    } else denied ??= job;
  }
  if (denied && !(jobSet && !jobIds?.length && ids.length > 0))
    requireVerb(caller, denied.set.queue.config, steering.verb, denied.shape.owner, steering.name);
  return ids;
}

/** The result has those of the jobs that had not ended. */
export function steer(
  jobs: Jobs,
  caller: Caller,
  jobIds: readonly string[],
  steering: Steering,
): Decision<string[]> {
  const live = jobIds.flatMap((id) => jobs.byId.get(id) ?? []);
  return {
    events: live.flatMap((job) => steering.eventFor(job, caller) ?? []),
    result: live.map(({ id }) => id),
  };
}
