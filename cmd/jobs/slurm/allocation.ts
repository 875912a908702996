// A job that lasts as long as the srun or salloc that made it.

import { constants } from "node:os";
import { type Job, JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { hasEnded, watchJobs } from "../../../infra/client/jobs.js";
import { retrying } from "../../../infra/client/retry.js";
import { JobSession } from "../../../infra/client/session.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { note } from "../../support/output/print.js";
import { sendRequest } from "./batch.js";
import type { Variables } from "./environment.js";
import { getJob } from "./find.js";
import { waitsOf } from "./job-fields.js";
import { HOLDING, requestOf } from "./request.js";
import { leaveBehind } from "./shepherd.js";

/** The first pod exits with the code that it is sent. If its maker falls silent, it is stopped after this long. */
const LINGER_SECONDS = 300;
const KEEPER = ["/bin/sh", "-c", `${HOLDING}; read code; exit "\${code:-1}"`];
const GIVING_UP = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const SAY_AFTER_MS = 1_000;
const SIGNAL_BASE = 128;

export interface Allocation {
  /** With its spec. */
  readonly job: Job;
  readonly variables: Variables;
}

/** Resolves with the job once it is so, or has ended. */
async function until(
  connection: Connection,
  jobId: string,
  isSo: (job: Job) => boolean,
  signal?: AbortSignal,
): Promise<Job | undefined> {
  for await (const job of watchJobs(connection, { selector: { jobIds: [jobId] } }, signal))
    if (isSo(job) || hasEnded(job)) return job;
  return undefined;
}

/** `work` gives the exit code, which becomes the job's. */
export async function withAllocation(
  connection: Connection,
  { program, name, options }: { program: string; name: string; options: Options },
  work: (allocation: Allocation) => Promise<number>,
): Promise<number> {
  const say = (message: string): void => note(`${program}: ${message}`);
  const warn = (message: string): void => say(`warning: ${message}`);
  const request = await requestOf(
    connection,
    options,
    { name, command: KEEPER, env: {}, lingerSeconds: LINGER_SECONDS },
    warn,
  );
  const waiting = new AbortController();
  const giveUp = (signal: NodeJS.Signals): void => waiting.abort(signal);
  for (const signal of GIVING_UP) process.once(signal, giveUp);
  const { jobId = "", number } = (await sendRequest(connection, request, warn)).jobs[0] ?? {};
  leaveBehind({ allocation: jobId });
  const timer = setTimeout(async () => {
    const waits = await getJob(connection, jobId)
      .then((job) => waitsOf(connection, [job]))
      .catch(() => undefined);
    const why = waits?.holds[jobId]?.message;
    if (why && !options.has("quiet")) say(`job ${number} queued and waiting for resources: ${why}`);
  }, SAY_AFTER_MS);
  const started = await until(
    connection,
    jobId,
    ({ state }) => state === JobState.RUNNING,
    waiting.signal,
  ).finally(() => clearTimeout(timer));
  for (const signal of GIVING_UP) process.off(signal, giveUp);
  if (!started) {
    await retrying(connection, () =>
      connection.client(JobService).cancelJobs({ selector: { jobIds: [jobId] } }),
    );
    leaveBehind({ allocation: undefined });
    say(`Job allocation ${number} has been revoked`);
    return SIGNAL_BASE + constants.signals[waiting.signal.reason as NodeJS.Signals];
  }
  if (hasEnded(started)) throw new Error(`job ${number} did not start: ${started.failure?.message}`);
  const keeper = await JobSession.open(connection, {
    jobId,
    target: { kind: { case: "attach", value: {} } },
  });
  let exitCode = 1;
  try {
    exitCode = await work({ job: await getJob(connection, jobId), variables: request.variables });
  } finally {
    await keeper.write(Buffer.from(`${exitCode}\n`), true).catch(() => {});
    await keeper.close();
    leaveBehind({ allocation: undefined });
  }
  const { state, failure, exitCode: recorded } = (await until(connection, jobId, hasEnded)) as Job;
  if (
    state === JobState.SUCCEEDED ||
    (exitCode !== 0 && recorded === exitCode && failure?.cause === Cause.EXIT_CODE)
  )
    return exitCode;
  say(`error: job ${number} did not succeed: ${failure?.message}`);
  return exitCode || 1;
}
