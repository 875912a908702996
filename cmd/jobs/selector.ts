import { create } from "@bufbuild/protobuf";
import { plural } from "../../domain/text.js";
import {
  type ChangedJobs,
  ChangedJobsSchema,
  type Job,
  type JobSelector,
  JobSelectorSchema,
  JobService,
} from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { listJobs } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { Misuse } from "../support/failure.js";
import { clientCommand } from "../support/options/client.js";
import { collect, parseName } from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";

/** A command that acts on jobs named by id, or on a job set. */
export function selectingCommand(
  name: string,
  queueHelp = "the job set's queue, if several have one of that name",
) {
  return clientCommand(name)
    .argument("[job...]", "job ids, or prefixes that only one job has", collect)
    .option("-s, --job-set <name>", "every job of this job set", parseName)
    .option("-q, --queue <name>", queueHelp, parseName);
}

export function selectorOf(
  jobIds: readonly string[] = [],
  { queue, jobSet }: { readonly queue?: string; readonly jobSet?: string },
): JobSelector {
  if (jobIds.length === 0 && !jobSet) throw new Misuse("name a job by its id, or a job set with --job-set");
  return create(JobSelectorSchema, { jobIds: [...jobIds], queue, jobSet });
}

/** Those of a job set come oldest first. */
export async function selectedJobs(
  connection: Connection,
  { jobIds, queue, jobSet }: JobSelector,
): Promise<Job[]> {
  if (jobIds.length > 0) {
    const client = connection.client(JobService);
    return Promise.all(jobIds.map((jobId) => retrying(connection, () => client.getJob({ jobId }))));
  }
  const { jobs } = await listJobs(connection, { queue, jobSet, allOwners: true });
  if (jobs.length === 0) throw new Error(`job set "${jobSet}" has no jobs`);
  return jobs.reverse();
}

/** Prints the ids, and says what was done to them or why there are none. */
export function showChanged(
  options: { readonly json?: boolean },
  changed: ChangedJobs,
  words: { readonly done: string; readonly none: string },
): void {
  show(options, ChangedJobsSchema, changed, ({ jobIds }) => jobIds);
  note(changed.jobIds.length > 0 ? `${words.done} ${plural(changed.jobIds.length, "job")}.` : words.none);
}
