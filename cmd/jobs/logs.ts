import type { Job } from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { readOutput } from "../../infra/client/jobs.js";
import { messageOf } from "../support/failure.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseCount, wholeNumber } from "../support/options/parsers.js";
import { printOutput } from "../support/output/job-output.js";
import { note } from "../support/output/print.js";
import { jobTitle, statusText } from "./describe.js";
import { followJobs, outputPrefix } from "./follow.js";
import { selectedJobs, selectingCommand, selectorOf } from "./selector.js";

interface LogsOptions {
  readonly follow?: boolean;
  readonly attempt?: number;
  readonly pod?: number;
  readonly tail?: number;
  readonly json?: boolean;
}

async function printRun(connection: Connection, job: Job, options: LogsOptions, labelled: boolean) {
  const { attempt, pod, follow, json, tail: tailLines } = options;
  if (job.runs.length === 0) return note(`Job ${jobTitle(job)} has not run. It is ${statusText(job)}`);
  const run = job.runs.find((candidate) => candidate.attempt === attempt) ?? job.runs.at(-1);
  const prefix = outputPrefix(job, pod === undefined ? run : undefined, labelled);
  await printOutput(readOutput(connection, { jobId: job.id, attempt, pod, follow, tailLines }), {
    json,
    prefix,
  });
}

export const command = selectingCommand("logs")
  .description(
    "Print jobs' output: standard output here, standard error there. " +
      "With several jobs or pods, each line says whose it is.",
  )
  .option("-f, --follow", "go on until the jobs have ended, through their retries")
  .option("--attempt <number>", "an earlier run, from 1 (default: the latest)", wholeNumber(1))
  .option("-n, --tail <lines>", "start this many lines before the end of each pod's output", parseCount)
  .option("--pod <index>", "only this pod, from 0", parseCount)
  .addHelpText(
    "after",
    examples(["muster logs -f --tail 20 1042", "muster logs --job-set sweep 2>&1 | grep loss"]),
  )
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const selector = selectorOf(jobIds, options);
      const labelled = selector.jobIds.length !== 1;
      if (options.follow && options.attempt === undefined) {
        const output = labelled ? "labelled" : "plain";
        await followJobs(connection, selector, {
          output,
          from: "latest",
          pod: options.pod,
          tailLines: options.tail,
          json: options.json,
        });
        return;
      }
      const failures: Error[] = [];
      for (const job of await selectedJobs(connection, selector)) {
        await printRun(connection, job, options, labelled).catch((error: unknown) => {
          failures.push(new Error(labelled ? `${job.id}: ${messageOf(error)}` : messageOf(error)));
        });
      }
      if (failures.length > 0) throw new AggregateError(failures);
    }),
  );
