import {
  ExplainJobResponseSchema,
  type JobSelector,
  JobService,
} from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { isNotFound, retrying } from "../../infra/client/retry.js";
import { explainReservation } from "../reservations/calls.js";
import { type ClientOptions, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { note, show } from "../support/output/print.js";
import { jobTitle } from "./describe.js";
import { explanationLines } from "./explanation.js";
import { tally } from "./follow.js";
import { selectedJobs, selectingCommand, selectorOf } from "./selector.js";

const MAX_PER_STATE = 5;
const UNTROUBLED = [JobState.SUCCEEDED, JobState.RUNNING];

/** Of a job set, the oldest few in each state that calls for an explanation. */
async function idsToExplain(connection: Connection, selector: JobSelector): Promise<string[]> {
  if (selector.jobIds.length > 0) return selector.jobIds;
  const jobs = await selectedJobs(connection, selector);
  note(tally(jobs));
  const troubled = jobs.filter(({ state }) => !UNTROUBLED.includes(state));
  const ids = [...new Set(troubled.map(({ state }) => state))].flatMap((state) =>
    troubled
      .filter((job) => job.state === state)
      .slice(0, MAX_PER_STATE)
      .map(({ id }) => id),
  );
  if (ids.length < troubled.length) note(`These are the oldest ${MAX_PER_STATE} in each state.`);
  return ids;
}

async function explainJob(connection: Connection, jobId: string, options: ClientOptions): Promise<void> {
  const answer = await retrying(connection, () => connection.client(JobService).explainJob({ jobId }));
  show(options, ExplainJobResponseSchema, answer, ({ job, explanation }) =>
    job && explanation
      ? [`Job ${jobTitle(job)}: ${explanation.summary}`, ...explanationLines(explanation)]
      : [],
  );
}

export const command = selectingCommand("explain")
  .description(
    "Say why jobs wait, or how they ended. Of a job set, it takes those that wait or did not succeed. " +
      "A name that is no job's id is taken for a reservation's.",
  )
  .addHelpText("after", examples(["muster explain 1042", "muster explain --job-set sweep"]))
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      for (const jobId of await idsToExplain(connection, selectorOf(jobIds, options))) {
        await explainJob(connection, jobId, options).catch(async (error: unknown) => {
          if (!isNotFound(error)) throw error;
          await explainReservation(connection, jobId, options).catch((other: unknown) => {
            throw isNotFound(other) ? error : other;
          });
        });
      }
    }),
  );
