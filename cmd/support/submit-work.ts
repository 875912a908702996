import { ConnectError } from "@connectrpc/connect";
import { foldNumerals } from "../../domain/jobs/host-list.js";
import { plural } from "../../domain/text.js";
import { BadFieldSchema, type SubmitJobsResponse } from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { submitJobs } from "../../infra/client/jobs.js";
import type { Work } from "../../infra/formats/work-file.js";
import { shellWord } from "../../infra/support/words.js";
import { note } from "./output/print.js";

/** For `catch`: a refusal names a path in the request, and this names what the user wrote instead. */
export function locatedBy(locate: (path: string) => string): (error: unknown) => never {
  return (error) => {
    const [field] = ConnectError.from(error).findDetails(BadFieldSchema);
    throw field ? new Error(`${locate(field.path)}: ${field.problem}`) : error;
  };
}

/** Stores all that the files hold, or none of it. */
export async function submitWork(
  connection: Connection,
  work: Work,
  replaceQueues = false,
): Promise<SubmitJobsResponse> {
  const { queues, jobs } = work;
  for (const pod of jobs.flatMap(({ spec }) => spec?.pods ?? [])) pod.umask ??= process.umask();
  const response = await submitJobs(connection, { queues, jobs, replaceQueues }).catch(
    locatedBy(work.locate),
  );
  if (response.warning) note(`muster: warning: ${response.warning}`);
  for (const { name } of queues) note(`Stored queue ${name}.`);
  const known = response.jobs.filter((job) => job.duplicate).length;
  if (known > 0) note(`Not submitted again: ${plural(known, "job")} whose client id you have already used.`);
  return response;
}

export function idsOf({ jobs }: SubmitJobsResponse): string[] {
  return jobs.map((job) => job.jobId);
}

/** Standard output has the long ids, for programs. A person at a terminal is told the short numbers. */
export function tellSubmitted({ jobs }: SubmitJobsResponse, jobSet?: string): void {
  const numbers = jobs.filter(({ duplicate }) => !duplicate).map(({ number }) => String(number));
  const { isTTY } = process.stderr;
  if (numbers.length === 0 || !(isTTY || jobSet)) return;
  const count = plural(numbers.length, "job");
  const which = !isTTY
    ? count
    : numbers.length === 1
      ? `job ${numbers[0]}`
      : `${count} (${foldNumerals(numbers)})`;
  note(`Submitted ${which}${jobSet ? ` to job set ${shellWord(jobSet)}` : ""}.`);
}
