import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseNumber } from "../support/options/parsers.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

export const command = selectingCommand("reprioritize")
  .description("Reorder an owner's waiting jobs among themselves. The lowest priority goes first.")
  .requiredOption("-p, --priority <number>", "the new priority", parseNumber)
  .addHelpText("after", examples(["muster reprioritize --priority 10 --job-set sweep"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), priority: options.priority };
      const changed = await retrying(connection, () =>
        connection.client(JobService).reprioritizeJobs(request),
      );
      showChanged(options, changed, { done: "Reprioritized", none: "No job was left to reprioritize." });
    }),
  );
