import { type Job, JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { watchJobs } from "../../../infra/client/jobs.js";
import { note, print } from "../../support/output/print.js";
import { locatedBy } from "../../support/submit-work.js";
import { optionAt, readBatch, sendRequest } from "./batch.js";
import { runCommand } from "./command.js";
import { idOf } from "./find.js";
import { exitOf } from "./job-fields.js";
import { SBATCH_FORMS } from "./job-options.js";
import { requestOf } from "./request.js";

const MAX_REASONS = 5;
const usage = "[OPTIONS] [SCRIPT [ARGUMENTS]]";

void runCommand({ name: "sbatch", usage, forms: SBATCH_FORMS, takesCommand: true }, async (call) => {
  const { options, work } = await readBatch(call.options.given, call.words, call.warn);
  const connection = call.connection();
  const request = await requestOf(connection, options, work, call.warn);
  if (options.has("test-only")) {
    const plans = await connection
      .client(JobService)
      .planJobs({ jobs: request.jobs.slice(0, 1) })
      .catch(locatedBy(optionAt));
    note(`sbatch: ${plans.jobs[0]?.summary}`);
    return 0;
  }
  const { jobs } = await sendRequest(connection, request, call.warn);
  if (options.has("parsable")) print(`${jobs[0]?.number}`);
  else if (!options.has("quiet")) print(`Submitted batch job ${jobs[0]?.number}`);
  if (!options.has("wait")) return 0;
  const ended = new Map<string, Job>();
  const selector = { jobIds: jobs.map(({ jobId }) => jobId) };
  for await (const job of watchJobs(connection, { selector, untilEnded: true })) ended.set(job.id, job);
  // The exit code alone does not tell why a job never started, or was stopped.
  const stopped = [...ended.values()].filter(({ failure }) => failure && failure.cause !== Cause.EXIT_CODE);
  for (const job of stopped.slice(0, MAX_REASONS))
    note(`sbatch: error: job ${idOf(job)}: ${job.failure?.message}`);
  return Math.max(
    ...[...ended.values()].map((job) =>
      job.state === JobState.SUCCEEDED ? 0 : exitOf(job.exitCode).code || 1,
    ),
  );
});
