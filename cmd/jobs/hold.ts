import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { askerOf } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

const ask = askerOf(JobService);

export const command = selectingCommand("hold")
  .description('Keep jobs from starting until "muster release". A run that has started goes on.')
  .addHelpText("after", examples(["muster hold --job-set sweep"]))
  .action(async (jobIds, options) => {
    const changed = await ask(options, (client) =>
      client.holdJobs({ selector: selectorOf(jobIds, options) }),
    );
    showChanged(options, changed, { done: "Held", none: "No job was left to hold." });
  });
