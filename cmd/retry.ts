import { JobService } from "../gen/muster/v1/job_service_pb.js";
import { selectingCommand, selectorOf, showChanged } from "./jobs/selector.js";
import { withConnection } from "./options/client.js";
import { examples } from "./options/help.js";

export const command = selectingCommand("retry")
  .description("Queue jobs that failed or were cancelled again, under the same ids.")
  .option("--failed", "leave out the jobs that were cancelled")
  .addHelpText("after", examples(["muster retry 01jb2", "muster retry --failed --job-set sweep"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), failedOnly: options.failed };
      // Not repeated after an outage: a job that fails quickly would run once more than was asked.
      const changed = await connection.client(JobService).retryJobs(request);
      const none = `None of these jobs has failed${options.failed ? "" : " or been cancelled"}.`;
      showChanged(options, changed, { done: "Retrying", none });
    }),
  );
