import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { warn } from "../support/warnings.js";
import { jobTitle } from "./describe.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

const MAX_CHECKED = 10;

/** A job whose dependency has still failed is cancelled as soon as it is retried. */
async function warnOfDependencies(connection: Connection, jobIds: readonly string[]): Promise<void> {
  const client = connection.client(JobService);
  // The retry is done, so a failure to look is not the command's.
  const jobs = await Promise.all(
    jobIds.slice(0, MAX_CHECKED).map((jobId) => client.getJob({ jobId }).catch(() => undefined)),
  );
  const job = jobs.find((each) => each?.failure?.cause === Cause.DEPENDENCY);
  if (job) warn([`job ${jobTitle(job)} was cancelled again: ${job.failure?.message}; retry that first`]);
}

export const command = selectingCommand("retry")
  .description("Queue jobs that failed or were cancelled again, under the same ids.")
  .option("--failed", "leave out the jobs that were cancelled")
  .addHelpText("after", examples(["muster retry 1042", "muster retry --failed --job-set sweep"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), failedOnly: options.failed };
      // Not repeated after an outage: a job that fails quickly would run once more than was asked.
      const changed = await connection.client(JobService).retryJobs(request);
      const none = `None of these jobs has failed${options.failed ? "" : " or been cancelled"}.`;
      showChanged(options, changed, { done: "Retrying", none });
      await warnOfDependencies(connection, changed.jobIds);
    }),
  );
