import type { NewJob, SubmitJobsRequest } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import { requireVerb } from "../access/permissions.js";
import type { Context, Decision, Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkLine } from "../text.js";
import { admitAtOnce, type FailedDependencies } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import { requireClassGrant } from "./class-grants.js";
import { claimClientId, differenceFrom, type EarlierJob } from "./client-ids.js";
import { LimitCheck, withDefaultTime } from "./limits.js";
import { DEFAULT_QUEUE, noSuchQueue, submitQueues } from "./queues.js";
import type { Jobs } from "./state.js";
import { type Applicant, PlaceCheck, type Vetting } from "./vetting.js";

export const DEFAULT_JOB_SET = "default";
export const MAX_JOBS_PER_REQUEST = 10_000;
const MAX_DEPENDENCIES_PER_REQUEST = 50_000;
const MAX_JOB_SET_LENGTH = 1_023;
const MAX_CLIENT_ID_LENGTH = 100;
const MAX_PRIORITY = 2 ** 53;

export interface Submission extends Pick<SubmitJobsRequest, "jobs"> {
  readonly queues?: readonly Queue[];
  readonly replaceQueues?: boolean;
  /** The jobs wait for a cluster with its own scheduler. */
  readonly pulled?: boolean;
  /** Whether the jobs count as an admin's. By default, the caller's role decides. */
  readonly byAdmin?: boolean;
  /** Armada's meaning: a used client id gives the earlier job, whatever the spec. */
  readonly ignoresChanges?: boolean;
  readonly failedDependencies?: FailedDependencies;
}

export interface Submitted {
  readonly jobId: string;
  readonly duplicate: boolean;
  /** 0 for a duplicate, whose job the state may no longer have. */
  readonly number: number;
}

export function checkPriority(priority: number, path: string): void {
  if (!(Math.abs(priority) <= MAX_PRIORITY)) throw invalid(path, `${priority} is not a number within ±2^53`);
}

function checkJob({ jobSet, clientId, priority, spec }: NewJob, path: string, pulled: boolean): JobSpec {
  checkLine(jobSet, `${path}.jobSet`, MAX_JOB_SET_LENGTH);
  checkLine(clientId, `${path}.clientId`, MAX_CLIENT_ID_LENGTH);
  checkPriority(priority, `${path}.priority`);
  if (!spec) throw invalid(`${path}.spec`, "is required");
  checkSpec(spec, `${path}.spec`, pulled);
  return spec;
}

function withJobId(spec: JobSpec, id: string): JobSpec {
  const hasMark = (values: Record<string, string>): boolean =>
    Object.values(values).some((value) => value.includes("{JobId}"));
  if (!hasMark(spec.labels) && !hasMark(spec.annotations)) return spec;
  const fill = (values: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, value.replaceAll("{JobId}", id)]));
  return { ...spec, labels: fill(spec.labels), annotations: fill(spec.annotations) };
}

/** The result is in the order of the submission's jobs. */
export function vetSubmission(jobs: Jobs, context: Context, submission: Submission): Vetting<Submitted[]> {
  const { queues = [], pulled = false, replaceQueues = false } = submission;
  const { byAdmin = context.caller.role === "admin" } = submission;
  if (submission.jobs.length > MAX_JOBS_PER_REQUEST) {
    throw invalid(
      "jobs",
      `${submission.jobs.length} in one request is too many; the limit is ${MAX_JOBS_PER_REQUEST}`,
    );
  }
  const waits = submission.jobs.reduce((sum, { spec }) => sum + (spec?.after.length ?? 0), 0);
  if (waits > MAX_DEPENDENCIES_PER_REQUEST) {
    throw invalid(
      "jobs[0].spec.after",
      `the jobs have ${waits} dependencies in all, and the limit is ${MAX_DEPENDENCIES_PER_REQUEST}; name a job set in place of its jobs`,
    );
  }
  const queueEvents = (): Draft[] => submitQueues(jobs, context.caller, queues, replaceQueues);
  // A fault in a queue is named before those that it causes in jobs.
  queueEvents();
  const places = new PlaceCheck(jobs);
  const limits = new LimitCheck();
  const byClientId = new Map<string, EarlierJob>();
  const outcomes: Omit<Submitted, "number">[] = [];

  function check(index: number): Applicant | undefined {
    const job = submission.jobs[index] as NewJob;
    const path = `jobs[${index}]`;
    const queue = job.queue || DEFAULT_QUEUE;
    const asked = checkJob(job, path, pulled);
    const config = queues.find(({ name }) => name === queue) ?? jobs.queues.get(queue)?.config;
    if (!config) throw noSuchQueue(queue, `${path}.queue`);
    requireVerb(context.caller, config, "submit");
    const spec = withDefaultTime(config, asked);
    const { clientId, priority } = job;
    const jobSet = job.jobSet || DEFAULT_JOB_SET;

    const { retryKey = "", earlier: stored } = job.clientId
      ? claimClientId(context, queue, job.clientId)
      : {};
    const ownKey = clientId && `${queue}\0${clientId}`;
    const earlier = stored ?? byClientId.get(ownKey);
    if (earlier) {
      const difference =
        !submission.ignoresChanges &&
        differenceFrom(earlier, { jobSet, priority, spec: withJobId(asked, earlier.jobId) });
      if (difference) {
        const holder = stored ? `your job ${stored.jobId}` : "an earlier job of this request";
        const problem = `${quoted(job.clientId)} is the client id of ${holder}, which has ${difference}; give this job an id of its own`;
        throw new Refusal("already-exists", problem, `${path}.clientId`);
      }
      outcomes.push({ jobId: earlier.jobId, duplicate: true });
      return undefined;
    }

    requireClassGrant(jobs, context.caller, config, spec);
    limits.admit(config, spec, `${path}.spec`);
    const jobId = context.newId();
    const owner = context.caller.user;
    const entrant = {
      queue,
      jobSet,
      owner,
      byAdmin,
      attached: job.attached,
      clientId,
      priority,
      pulled,
      spec: withJobId(spec, jobId),
    };
    if (ownKey) byClientId.set(ownKey, { jobId, jobSet, priority, spec: entrant.spec });
    places.admit(jobId, entrant, `${path}.spec`);
    outcomes.push({ jobId, duplicate: false });
    return { id: jobId, entrant, retryKey };
  }

  function conclude(lastNumber: number): Decision<Submitted[]> {
    let number = lastNumber;
    const result = outcomes.map(({ jobId, duplicate }) => ({
      jobId,
      duplicate,
      number: duplicate ? 0 : ++number,
    }));
    return { events: queueEvents(), result };
  }
  return { jobs: submission.jobs, check, conclude };
}

/** Stores all of the submission or none of it, in one decision. */
export function submitJobs(jobs: Jobs, context: Context, submission: Submission): Decision<Submitted[]> {
  return admitAtOnce(
    jobs,
    vetSubmission(jobs, context, submission),
    submission.failedDependencies ?? (() => []),
  );
}
