import { create } from "@bufbuild/protobuf";
import { Option } from "@commander-js/extra-typings";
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

export interface OwnerOptions {
  readonly owner?: string;
  readonly all?: boolean;
}

export function ownerOption(help = "this user's jobs in the job set, in place of your own") {
  return new Option("--owner <user>", help).argParser(parseName);
}

export function allOption(help = "everyone's jobs in the job set") {
  return new Option("--all", help).conflicts("owner");
}

/** A command that acts on jobs named by number or id, or on the caller's part of a job set. */
export function selectingCommand(
  name: string,
  help: { readonly queue?: string; readonly owner?: string; readonly all?: string } = {},
) {
  return clientCommand(name)
    .argument("[job...]", "job numbers, ids, or the starts of ids", collect)
    .option("-s, --job-set <name>", "your jobs in this job set", parseName)
    .option(
      "-q, --queue <name>",
      help.queue ?? "the job set's queue, if several have one of that name",
      parseName,
    )
    .addOption(ownerOption(help.owner))
    .addOption(allOption(help.all));
}

/** People may share a set's name, so a set means the caller's jobs unless the options widen it. */
export function whose({ owner, all }: OwnerOptions): { owner?: string; own: boolean } {
  return { owner, own: !owner && !all };
}

export function selectorOf(
  jobIds: readonly string[] = [],
  options: OwnerOptions & { readonly queue?: string; readonly jobSet?: string },
): JobSelector {
  const { queue, jobSet } = options;
  if (jobIds.length === 0 && !jobSet) throw new Misuse("name a job by its id, or a job set with --job-set");
  return create(JobSelectorSchema, { jobIds: [...jobIds], queue, jobSet, ...whose(options) });
}

/** Those of a job set come oldest first. */
export async function selectedJobs(
  connection: Connection,
  { jobIds, queue, jobSet, owner, own }: JobSelector,
): Promise<Job[]> {
  if (jobIds.length > 0) {
    const client = connection.client(JobService);
    return Promise.all(jobIds.map((jobId) => retrying(connection, () => client.getJob({ jobId }))));
  }
  const { jobs } = await listJobs(connection, { queue, jobSet, owner, allOwners: !own });
  if (jobs.length > 0) return jobs.reverse();
  const others = own ? " of yours; for others' jobs, add --owner USER or --all" : owner && ` of "${owner}"`;
  throw new Error(`job set "${jobSet}" has no jobs${others}`);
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
