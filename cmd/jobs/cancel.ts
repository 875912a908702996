import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

export const command = selectingCommand("cancel")
  .description("Cancel jobs. A running one gets SIGTERM, and SIGKILL after its grace period.")
  .option("--reason <text>", "why, for the job's owner and the audit")
  .addHelpText(
    "after",
    examples(["muster cancel 01jb2", 'muster cancel --job-set sweep --reason "bad data"']),
  )
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), reason: options.reason };
      const changed = await retrying(connection, () => connection.client(JobService).cancelJobs(request));
      showChanged(options, changed, { done: "Cancelled", none: "No job was left to cancel." });
    }),
  );
