import type { NewJob, SubmitJobsRequest } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import { requireVerb } from "../access/permissions.js";
import type { Context, Decision } from "../decision.js";
import { invalid } from "../refusal.js";
import { checkLine } from "../text.js";
import { Admission, type FailedDependencies } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import { requireClassGrant } from "./class-grants.js";
import { DEFAULT_QUEUE, noSuchQueue, submitQueues } from "./queues.js";
import type { Jobs } from "./state.js";

export const DEFAULT_JOB_SET = "default";
export const MAX_JOBS_PER_REQUEST = 10_000;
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
  readonly failedDependencies?: FailedDependencies;
}

export interface Submitted {
  readonly jobId: string;
  readonly duplicate: boolean;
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

/** Stores all of the submission or none of it. */
export function submitJobs(jobs: Jobs, context: Context, submission: Submission): Decision<Submitted[]> {
  const { queues = [], pulled = false, failedDependencies = () => [] } = submission;
  const { byAdmin = context.caller.role === "admin" } = submission;
  if (submission.jobs.length > MAX_JOBS_PER_REQUEST) {
    throw invalid(
      "jobs",
      `${submission.jobs.length} in one request is too many; the limit is ${MAX_JOBS_PER_REQUEST}`,
    );
  }
  const queueEvents = submitQueues(jobs, context.caller, queues, submission.replaceQueues ?? false);
  const admission = new Admission(jobs, failedDependencies);
  const idsByRetryKey = new Map<string, string>();

  const result = submission.jobs.map((job, index): Submitted => {
    const path = `jobs[${index}]`;
    const queue = job.queue || DEFAULT_QUEUE;
    const spec = checkJob(job, path, pulled);
    const config = queues.find(({ name }) => name === queue) ?? jobs.queues.get(queue)?.config;
    if (!config) throw noSuchQueue(queue, `${path}.queue`);
    requireVerb(context.caller, config, "submit");

    const retryKey = job.clientId && `job\0${queue}\0${job.clientId}`;
    const earlier = retryKey ? context.earlier(retryKey)?.area : undefined;
    const earlierId = earlier?.case === "jobs" ? earlier.value.jobId : idsByRetryKey.get(retryKey);
    if (earlierId) return { jobId: earlierId, duplicate: true };

    requireClassGrant(jobs, context.caller, config, spec);
    const jobId = context.newId();
    if (retryKey) idsByRetryKey.set(retryKey, jobId);
    const { clientId, priority } = job;
    const jobSet = job.jobSet || DEFAULT_JOB_SET;
    const owner = context.caller.user;
    const entrant = {
      queue,
      jobSet,
      owner,
      byAdmin,
      clientId,
      priority,
      pulled,
      spec: withJobId(spec, jobId),
    };
    admission.admit(jobId, entrant, `${path}.spec`, retryKey);
    return { jobId, duplicate: false };
  });
  return { events: [...queueEvents, ...admission.events], result };
}
