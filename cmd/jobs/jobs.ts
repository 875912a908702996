import {
  type Job,
  JobSchema,
  JobService,
  ListJobsResponseSchema,
} from "../../gen/muster/v1/job_service_pb.js";
import { JobState, JobStateSchema } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { listJobs } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { startText } from "../../infra/client/wording/jobs.js";
import { msOf } from "../../infra/support/time.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { atOption } from "../support/options/moment.js";
import { collectList, parseCount, parseName, refuse } from "../support/options/parsers.js";
import { note, show } from "../support/output/print.js";
import { jobDetails, jobTable, stateText, type Waits } from "./describe.js";

const WAITS_PER_CALL = 1_000;
const STATES = new Map<string, readonly JobState[]>([
  ...JobStateSchema.values.slice(1).map(({ number }) => [stateText(number), [number]] as const),
  ["active", [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING]],
]);
const STATE_NAMES = [...STATES.keys()].join(", ");

function collectStates(text: string, earlier: JobState[] = []): JobState[] {
  const named = collectList(text.toLowerCase()).map(
    (name) => STATES.get(name) ?? refuse(`choose from ${STATE_NAMES}`),
  );
  return [...earlier, ...named.flat()];
}

async function waitsOf(connection: Connection, { id: jobId, state }: Job): Promise<string[]> {
  if (state !== JobState.QUEUED) return [];
  const { explanation } = await retrying(connection, () =>
    connection.client(JobService).explainJob({ jobId }),
  );
  if (!explanation) return [];
  const start = startText(explanation);
  return [...explanation.holds.map(({ message }) => message), start && `it should start ${start}`];
}

async function holdsOf(connection: Connection, jobs: readonly Job[]): Promise<Waits & { nowMs?: number }> {
  const waiting = jobs.flatMap(({ id, state }) => (state === JobState.QUEUED ? id : []));
  const waits: Waits & { nowMs?: number } = { holds: {}, startTimes: {} };
  do {
    const jobIds = waiting.splice(0, WAITS_PER_CALL);
    // A replica lists jobs even while no writer can say why they wait.
    const answer = await connection
      .client(JobService)
      .explainWaits({ jobIds })
      .catch(() => undefined);
    Object.assign(waits.holds, answer?.holds);
    Object.assign(waits.startTimes, answer?.startTimes);
    if (answer?.serverTime) waits.nowMs = msOf(answer.serverTime);
  } while (waiting.length > 0);
  return waits;
}

export const command = clientCommand("jobs")
  .description("List your jobs, newest first, or show one job in full.")
  .argument("[job]", "a job's number, its id, or the start of that", parseName)
  .option("-a, --all", "everyone's jobs")
  .option("--owner <user>", "this user's jobs", parseName)
  .option("-q, --queue <name>", "only this queue", parseName)
  .option("-s, --job-set <name>", "only this job set", parseName)
  .option("--state <states>", `only these states: ${STATE_NAMES}`, collectStates)
  .option("--limit <count>", "the most jobs to list; 0 is no limit", parseCount, 100)
  .option("--ids", "print only ids")
  .addOption(atOption("as they were then"))
  .addHelpText(
    "after",
    examples([
      "muster jobs --all --state active",
      "muster jobs --job-set sweep --state failed --ids",
      'muster jobs --all --state running --at "2h ago"',
    ]),
  )
  .action((jobId, options) =>
    withConnection(options, async (connection) => {
      const { at } = options;
      // The clock's service brings the descriptors of all events, which a plain listing can do without.
      const readClock = async (): Promise<number> =>
        options.json || options.ids ? 0 : (await import("../support/clock.js")).clockOf(connection, at);
      if (jobId !== undefined) {
        const nowMs = await readClock();
        const job = await retrying(connection, () => connection.client(JobService).getJob({ jobId, at }));
        const waits = at || options.json || options.ids ? [] : await waitsOf(connection, job);
        return show(options, JobSchema, job, () => (options.ids ? [job.id] : jobDetails(job, waits, nowMs)));
      }
      const { queue, jobSet, owner, all = false } = options;
      const request = { queue, jobSet, owner, allOwners: all, states: options.state, at };
      const list = await listJobs(connection, request, options.limit || undefined);
      const holds = at || options.json || options.ids ? undefined : await holdsOf(connection, list.jobs);
      const nowMs = holds?.nowMs ?? (await readClock());
      show(options, ListJobsResponseSchema, list, ({ jobs }) =>
        options.ids ? jobs.map((job) => job.id) : jobTable(jobs, all, nowMs, holds),
      );
      if (list.jobs.length === 0 && !all && !owner && !options.json && !options.ids)
        note('No job of yours matches. "--all" lists those of others too.');
      if (list.nextPageToken) note(`These are the newest ${list.jobs.length}. "--limit 0" lists all.`);
    }),
  );
