import { plural } from "../../domain/text.js";
import type { Job, JobSelector, Run } from "../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { hasEnded, readOutput, watchJobs } from "../../infra/client/jobs.js";
import { runNotes, silentPods } from "../../infra/client/wording/jobs.js";
import { messageOf } from "../support/failure.js";
import { printOutput } from "../support/output/job-output.js";
import { note } from "../support/output/print.js";
import { jobTitle, stateText, statusText } from "./describe.js";
import { WaitTeller } from "./waits.js";

/** A server allows only so many streams on a connection. The output of further jobs waits its turn. */
const MAX_OUTPUT_STREAMS = 100;

type Selector = Pick<JobSelector, "jobIds"> &
  Partial<Pick<JobSelector, "queue" | "jobSet" | "owner" | "own">>;

export interface FollowOptions {
  /** Whether to say on standard error what happens to each job. */
  readonly progress?: boolean;
  /** Not even why a job waits. */
  readonly quiet?: boolean;
  /** Whether to copy the jobs' output; with "labelled", each line says whose it is. */
  readonly output?: "plain" | "labelled";
  /** Which of a job's runs, among those there already are, to start the output at. */
  readonly from?: "first" | "latest";
  /** Only this pod's output. */
  readonly pod?: number;
  /** Of a run that has already begun, only so many of the lines so far. */
  readonly tailLines?: number;
  /** The jobs were submitted as attached, and this is the reader that they wait for. */
  readonly attached?: boolean;
  readonly json?: boolean;
  readonly signal?: AbortSignal;
  readonly onChange?: (job: Job) => void;
}

/** Jobs often share a name, and those submitted together differ only at the end of their ids. */
function labelOf({ name, id, arrayIndex }: Job): string {
  return `${name || "job"}-${arrayIndex ?? id.slice(-4)}`;
}

export function outputPrefix(job: Job, run: Run | undefined, labelled: boolean): (pod: number) => string {
  return (pod) => {
    const rank = run && run.pods.length > 1 ? [run.pods[pod]?.rank ?? pod] : [];
    const parts = [...(labelled ? [labelOf(job)] : []), ...rank];
    return parts.length > 0 ? `[${parts.join(" ")}] ` : "";
  };
}

/** One job's progress and output, told in order: a run's output comes before the news of its end. */
class Follower {
  private readonly readers = new Map<number, AbortController>();
  private readonly told = new Set<string>();
  private skipBefore?: number;
  private wasSilent = false;
  done = Promise.resolve();

  constructor(
    private readonly connection: Connection,
    private readonly options: FollowOptions,
    private readonly turn: (work: () => Promise<void>) => Promise<void>,
  ) {}

  update(job: Job): void {
    const latest = job.runs.at(-1);
    this.skipBefore ??= this.options.from === "latest" ? (latest?.attempt ?? 0) : 0;
    const active = latest && !latest.endTime;
    const isSilent = silentPods(job).length > 0;
    if (this.wasSilent && !isSilent && active) this.told.delete(statusText(job));
    if (active && (isSilent || job.state !== JobState.LEASED)) this.tell(job, statusText(job));
    this.wasSilent = isSilent;
    if (latest && this.readers.size > 0 && !this.readers.has(latest.attempt)) this.tellRetry(job);
    for (const line of runNotes(latest)) this.tell(job, `note: ${line}`);
    if (this.options.output) for (const run of job.runs) this.read(job, run);
    if (!active && (hasEnded(job) || latest)) this.afterOutput(() => this.tell(job, statusText(job)));
  }

  stop(): void {
    for (const reader of this.readers.values()) reader.abort();
  }

  private tellRetry(job: Job): void {
    const failure = job.runs.at(-2)?.failure;
    const line = `queued again: ${failure?.message}`;
    if (failure) this.afterOutput(() => this.tell(job, line));
  }

  private read(job: Job, run: Run): void {
    // The node of a lost run may never come back to finish its output.
    if (run.failure?.cause === Cause.LOST) this.readers.get(run.attempt)?.abort();
    const started = run.pods.some((pod) => pod.start || pod.exit?.containers.length);
    const wanted = run.attempt >= (this.skipBefore ?? 0) && run.failure?.cause !== Cause.LOST;
    if (!started || !wanted || this.readers.has(run.attempt)) return;
    const reader = new AbortController();
    this.readers.set(run.attempt, reader);
    const { json, pod, output, attached } = this.options;
    const tailLines = run.attempt === this.skipBefore ? this.options.tailLines : undefined;
    const request = { jobId: job.id, attempt: run.attempt, pod, tailLines, attached, follow: true };
    const style = {
      json,
      prefix: outputPrefix(job, pod === undefined ? run : undefined, output === "labelled"),
    };
    this.afterOutput(() =>
      this.turn(() => printOutput(readOutput(this.connection, request, reader.signal), style)).catch(
        (error: unknown) => {
          note(`muster: cannot read the output of ${job.id}: ${messageOf(error)}`);
          process.exitCode = 1;
        },
      ),
    );
  }

  private afterOutput(step: () => void | Promise<void>): void {
    this.done = this.done.then(step);
  }

  private tell(job: Job, line: string): void {
    if (this.options.progress && !this.told.has(line)) note(`Job ${jobTitle(job)} ${line}`);
    this.told.add(line);
  }
}

function takingTurns(most: number): (work: () => Promise<void>) => Promise<void> {
  const waiting: (() => void)[] = [];
  let free = most;
  return async (work) => {
    if (free > 0) free--;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else free++;
    }
  };
}

/** Follows jobs until all have ended or the signal is aborted, and returns them as last seen. */
export async function followJobs(
  connection: Connection,
  selector: Selector,
  options: FollowOptions,
): Promise<Job[]> {
  const jobs = new Map<string, Job>();
  const followers = new Map<string, Follower>();
  const turn = takingTurns(MAX_OUTPUT_STREAMS);
  const waits = options.quiet ? undefined : new WaitTeller(connection, !options.progress);
  const stop = (): void => {
    waits?.stop();
    for (const follower of followers.values()) follower.stop();
  };
  options.signal?.addEventListener("abort", stop);
  try {
    for await (const job of watchJobs(connection, { selector, untilEnded: true }, options.signal)) {
      const follower = followers.get(job.id) ?? new Follower(connection, options, turn);
      followers.set(job.id, follower);
      jobs.set(job.id, job);
      follower.update(job);
      waits?.update(job);
      options.onChange?.(job);
    }
    await Promise.all([...followers.values()].map((follower) => follower.done));
  } finally {
    stop();
  }
  return [...jobs.values()];
}

/** Such as "3 jobs: 2 succeeded, 1 failed". */
export function tally(jobs: readonly Job[]): string {
  const states = [...new Set(jobs.map((job) => job.state))].sort();
  const counts = states.map(
    (state) => `${jobs.filter((job) => job.state === state).length} ${stateText(state)}`,
  );
  return `${plural(jobs.length, "job")}: ${counts.join(", ")}`;
}

/** For a command that has shown no progress: says why jobs did not succeed, unless a program's exit code does. */
export function tellCauses(jobs: readonly Job[]): void {
  for (const job of jobs)
    if (job.failure && job.failure.cause !== Cause.EXIT_CODE) note(`Job ${jobTitle(job)} ${statusText(job)}`);
}

/** Sums up several jobs on standard error, and gives 0 only if all of them succeeded and their output had no gap. */
export function conclude(jobs: readonly Job[]): number {
  if (jobs.length > 1) note(tally(jobs));
  const unknown = jobs.filter(({ state }) => state === JobState.HANDED_OVER).length;
  if (unknown > 0)
    note(`The result of ${plural(unknown, "job")} is unknown: a site does not report how its jobs end.`);
  return jobs.every(({ state }) => state === JobState.SUCCEEDED) ? Number(process.exitCode ?? 0) : 1;
}
