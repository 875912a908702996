import { SubmitJobsResponseSchema } from "../gen/muster/v1/job_service_pb.js";
import { readWorkFile } from "../infra/files/work-file.js";
import { conclude, followJobs } from "./jobs/follow.js";
import { idsOf, submitWork } from "./jobs/submit-work.js";
import { clientCommand, withConnection } from "./options/client.js";
import { examples } from "./options/help.js";
import { show } from "./output/print.js";

export const command = clientCommand("submit")
  .description(
    "Submit the jobs and queues in files, and print a job id a line. " +
      "If anything in any file is wrong, nothing is stored.",
  )
  .argument("<file...>", 'YAML or JSON; "-" is standard input')
  .option("-w, --wait", "wait for the jobs, and exit 0 only if all succeed")
  .addHelpText(
    "after",
    examples([
      "muster submit examples/queue.yaml examples/sweep.yaml",
      "./make-jobs | muster submit --wait -",
    ]),
  )
  .action(async (files, options) => {
    const work = await readWorkFile(...files);
    await withConnection(options, async (connection) => {
      const response = await submitWork(connection, work);
      show(options, SubmitJobsResponseSchema, response, idsOf);
      if (!options.wait || response.jobs.length === 0) return;
      process.exitCode = conclude(
        await followJobs(connection, { jobIds: idsOf(response) }, { progress: true }),
      );
    });
  });
