import { Option } from "@commander-js/extra-typings";
import { SubmitJobsResponseSchema } from "../../gen/muster/v1/job_service_pb.js";
import { readWorkFile } from "../../infra/formats/work-file.js";
import { Misuse } from "../support/failure.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { show } from "../support/output/print.js";
import { idsOf, locatedBy, submitWork, tellSubmitted } from "../support/submit-work.js";
import { warnAboutWork } from "../support/warnings.js";
import { dryRun } from "./explanation.js";
import { conclude, followJobs } from "./follow.js";
import { isBatchScript } from "./slurm/detect.js";
import { warnIfStuck } from "./stuck.js";

export const command = clientCommand("submit")
  .description(
    "Submit the jobs and queues in files, and print a job id a line. " +
      "If anything in any file is wrong, nothing is stored.",
  )
  .argument("<file...>", 'YAML, JSON or one batch script; "-" is standard input')
  .option("-w, --wait", "wait for the jobs, and exit 0 only if all succeed")
  .option("--replace", "let a queue file overwrite the settings of a queue that exists")
  .addOption(
    new Option("--dry-run", "store nothing; say where each job would run, or why not").conflicts("wait"),
  )
  .addHelpText(
    "after",
    examples([
      "muster submit examples/queue.yaml examples/sweep.yaml",
      "./make-jobs | muster submit --wait -",
    ]),
  )
  .action(async (files, options) => {
    if (files.indexOf("-") !== files.lastIndexOf("-"))
      throw new Misuse('standard input can be read once: give one "-"');
    const script = files[(await Promise.all(files.map(isBatchScript))).indexOf(true)];
    if (script && files.length > 1)
      throw new Error(
        `${script === "-" ? "standard input" : script} is a batch script, so submit it alone; to give it arguments, use sbatch`,
      );
    const read = script ? undefined : await readWorkFile(...files);
    if (read) warnAboutWork(read);
    await withConnection(options, async (connection) => {
      const work =
        read ??
        (await (await import("./slurm/batch.js")).batchWork(connection, script ?? "", !!options.dryRun));
      if (options.dryRun) {
        const { jobs, queues, locate } = work;
        return dryRun(connection, { jobs, queues, replaceQueues: options.replace }, options, (first, last) =>
          [...new Set([first, last].map((index) => locate(`jobs[${index}]`)))].join(" to "),
        ).catch(locatedBy(locate));
      }
      const response = await submitWork(connection, work, options.replace);
      tellSubmitted(response);
      show(options, SubmitJobsResponseSchema, response, idsOf);
      if (!options.wait || response.jobs.length === 0) return warnIfStuck(connection, idsOf(response));
      process.exitCode = conclude(
        await followJobs(connection, { jobIds: idsOf(response) }, { progress: true }),
      );
    });
  });
