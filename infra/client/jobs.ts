import { randomUUID } from "node:crypto";
import { create, equals, type MessageInitShape } from "@bufbuild/protobuf";
import { shortened } from "../../domain/jobs/like-previous.js";
import {
  type Job,
  JobSchema,
  JobService,
  type ListJobsRequestSchema,
  type ListJobsResponse,
  ListJobsResponseSchema,
  type Output,
  ReadOutputRequestSchema,
  SubmitJobsRequestSchema,
  type SubmitJobsResponse,
  type WatchJobsRequestSchema,
} from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "./connection.js";
import { covered } from "./output.js";
import { resuming, retrying } from "./retry.js";

const MAX_PAGE_SIZE = 1000;
const ENDED = new Set([JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED, JobState.HANDED_OVER]);

export function hasEnded(job: Job): boolean {
  return ENDED.has(job.state);
}

/** Stores each job once, even if the server fails before it answers: a job with no client id is given one. */
export async function submitJobs(
  connection: Connection,
  init: MessageInitShape<typeof SubmitJobsRequestSchema>,
): Promise<SubmitJobsResponse> {
  const request = create(SubmitJobsRequestSchema, init);
  // Ids that rise lie together in the server's index of them.
  const prefix = `${Date.now().toString(36)}-${randomUUID()}`;
  const jobs = shortened(request.jobs).map((job, index) =>
    job.clientId ? job : { ...job, clientId: `${prefix}-${index}` },
  );
  const client = connection.client(JobService);
  const response = await retrying(connection, () => client.submitJobs({ ...request, jobs }));
  response.jobs.forEach((job, index) => {
    // Under an id made here, the earlier job can only be this call's own first attempt.
    if (!request.jobs[index]?.clientId) job.duplicate = false;
  });
  return response;
}

/** Gathers pages, up to `limit` jobs. The page token is set if there are more. */
export async function listJobs(
  connection: Connection,
  request: MessageInitShape<typeof ListJobsRequestSchema>,
  limit = Number.POSITIVE_INFINITY,
): Promise<ListJobsResponse> {
  const client = connection.client(JobService);
  const all = create(ListJobsResponseSchema, { nextPageToken: request.pageToken });
  do {
    const pageSize = Math.min(limit - all.jobs.length, MAX_PAGE_SIZE);
    const next = { ...request, pageSize, pageToken: all.nextPageToken };
    const page = await retrying(connection, () => client.listJobs(next));
    all.jobs.push(...page.jobs);
    all.nextPageToken = page.nextPageToken;
  } while (all.nextPageToken && all.jobs.length < limit);
  return all;
}

/** Yields each selected job as it is now and whenever it changes, through outages and without repeats. */
export async function* watchJobs(
  connection: Connection,
  request: MessageInitShape<typeof WatchJobsRequestSchema>,
  signal?: AbortSignal,
): AsyncGenerator<Job> {
  const client = connection.client(JobService);
  const seen = new Map<string, Job>();
  for await (const job of resuming(
    connection,
    (call) => client.watchJobs(request, { signal: call }),
    signal,
  )) {
    const earlier = seen.get(job.id);
    seen.set(job.id, job);
    if (!earlier || !equals(JobSchema, earlier, job)) yield job;
  }
}

/** Yields a run's output through outages, each byte once. */
export function readOutput(
  connection: Connection,
  init: MessageInitShape<typeof ReadOutputRequestSchema>,
  signal?: AbortSignal,
): AsyncGenerator<Output> {
  const client = connection.client(JobService);
  const request = create(ReadOutputRequestSchema, init);
  const cursors = { ...request.cursors };
  let { attempt } = request;
  async function* open(call: AbortSignal): AsyncGenerator<Output> {
    const outputs = client.readOutput({ ...request, attempt, cursors: { ...cursors } }, { signal: call });
    for await (const output of covered(outputs, cursors)) {
      attempt ||= output.attempt;
      yield output;
    }
  }
  return resuming(connection, open, signal);
}
