import { JobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { watchJobs } from "../../infra/client/jobs.js";
import { timeText } from "../../infra/support/time.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { drained, show } from "../support/output/print.js";
import { jobTitle, statusText } from "./describe.js";
import { selectingCommand, selectorOf } from "./selector.js";

export const command = selectingCommand("watch")
  .description("Print each job's state now and whenever it changes, until all of them have ended.")
  .option("-f, --follow", "go on after that, for jobs that join the job set later")
  .addHelpText("after", examples(["muster watch --job-set sweep", "muster watch --json 1042"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), untilEnded: !options.follow };
      const told = new Map<string, string>();
      for await (const job of watchJobs(connection, request)) {
        const status = statusText(job);
        const run = job.runs.at(-1);
        const since = job.endTime ?? run?.endTime ?? run?.startTime ?? run?.leaseTime ?? job.submitTime;
        const lines = told.get(job.id) === status ? [] : [`${timeText(since)}  ${jobTitle(job)}  ${status}`];
        told.set(job.id, status);
        show(options, JobSchema, job, () => lines);
        await drained();
      }
    }),
  );
