import { type Job, JobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { hasEnded } from "../../infra/client/jobs.js";
import { TIMED_OUT } from "../support/failure.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parseDuration, refuse } from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";
import { jobTitle, statusText } from "./describe.js";
import { conclude, followJobs, tally } from "./follow.js";
import { selectingCommand, selectorOf } from "./selector.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  return ms <= LONGEST_TIMER_MS ? ms : refuse("it can be at most 24d");
}

export const command = selectingCommand("wait")
  .description("Wait until jobs have ended, through server restarts. Exits 0 only if all of them succeeded.")
  .option("--timeout <duration>", `give up after this long, and exit ${TIMED_OUT}`, parseTimeout)
  .addHelpText("after", examples(["muster wait --job-set sweep --timeout 2h && ./summarise.sh"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const signal = options.timeout === undefined ? undefined : AbortSignal.timeout(options.timeout);
      const onChange = (job: Job): void => {
        if (hasEnded(job)) show(options, JobSchema, job, () => [`${jobTitle(job)}  ${statusText(job)}`]);
      };
      const jobs = await followJobs(connection, selectorOf(jobIds, options), { signal, onChange });
      if (signal?.aborted) note(jobs.length > 0 ? `Timed out with ${tally(jobs)}` : "Timed out");
      process.exitCode = signal?.aborted ? TIMED_OUT : conclude(jobs);
    }),
  );
