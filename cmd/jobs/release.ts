import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { askerOf } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

const ask = askerOf(JobService);

export const command = selectingCommand("release")
  .description("Let held jobs start. An owner cannot release what another holds.")
  .addHelpText("after", examples(["muster release --job-set sweep"]))
  .action(async (jobIds, options) => {
    const changed = await ask(options, (client) =>
      client.releaseJobs({ selector: selectorOf(jobIds, options) }),
    );
    showChanged(options, changed, { done: "Released", none: "None of these jobs is held." });
  });
