import { ConnectError } from "@connectrpc/connect";
import { plural } from "../../domain/text.js";
import { BadFieldSchema, type SubmitJobsResponse } from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { submitJobs } from "../../infra/client/jobs.js";
import type { Work } from "../../infra/formats/work-file.js";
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
  for (const { name } of queues) note(`Stored queue ${name}.`);
  const known = response.jobs.filter((job) => job.duplicate).length;
  if (known > 0) note(`Not submitted again: ${plural(known, "job")} whose client id you have already used.`);
  return response;
}

export function idsOf({ jobs }: SubmitJobsResponse): string[] {
  return jobs.map((job) => job.jobId);
}
