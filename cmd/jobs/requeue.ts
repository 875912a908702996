import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

export const command = selectingCommand("requeue")
  .description(
    "Stop running jobs and queue them again, using up no retry. A run that is out of contact is taken " +
      "to be gone: if it is alive after all, two copies run until its agent returns.",
  )
  .option("--reason <text>", "why, for the job's owner and the audit")
  .addHelpText("after", examples(["muster requeue 1042"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), reason: options.reason };
      // Not repeated after an outage, which could stop the next run too.
      const changed = await connection.client(JobService).requeueJobs(request);
      const none = 'None of these jobs is running. For one that has ended, see "muster retry".';
      showChanged(options, changed, { done: "Requeued", none });
      if (changed.jobIds.length === 0) process.exitCode = 1;
    }),
  );
