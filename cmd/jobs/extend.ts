import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseDuration } from "../support/options/parsers.js";
import { locatedBy } from "../support/submit-work.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

function parseLimit(text: string): { seconds: number; add: boolean } {
  return { seconds: Math.ceil(parseDuration(text.replace(/^\+/, "")) / 1000), add: text.startsWith("+") };
}

export const command = selectingCommand("extend")
  .description(
    "Raise the time limit of jobs that wait or run. A warning moves with it. " +
      "Only an admin may delay a waiting job for which room is kept.",
  )
  .requiredOption(
    "-t, --time <duration>",
    "the new limit, such as 3d, or how much more, such as +2h",
    parseLimit,
  )
  .addHelpText(
    "after",
    examples(["muster extend 1042 --time 3d", "muster extend --job-set sweep --time +2h"]),
  )
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const request = { selector: selectorOf(jobIds, options), ...options.time };
      // Not repeated after an outage, which could add the time twice.
      const changed = await connection
        .client(JobService)
        .extendJobs(request)
        .catch(locatedBy((path) => (path === "seconds" ? "--time" : path)));
      showChanged(options, changed, { done: "Extended", none: "No job was left to extend." });
      if (changed.jobIds.length === 0) process.exitCode = 1;
    }),
  );
