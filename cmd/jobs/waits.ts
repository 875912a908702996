import { type Hold, HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import { type Job, JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { silentPods } from "../../infra/client/wording/jobs.js";
import { note } from "../support/output/print.js";
import { jobTitle, statusText } from "./describe.js";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 30_000;
const JOBS_PER_ROUND = 5;

/** Free amounts and ids change as other jobs come and go, which is no news. */
function gistOf({ kind, message }: Hold): string {
  return kind === HoldKind.NO_NODE ? message : HoldKind[kind];
}

/** Says why the oldest of some jobs wait, once for each reason however many jobs have it. */
export class WaitTeller {
  readonly #waiting = new Map<string, Job>();
  readonly #told = new Set<string>();
  readonly #stopped = new AbortController();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly tellsSilence: boolean,
  ) {}

  update(job: Job): void {
    const silence = silentPods(job).length > 0 && `${job.runs.at(-1)?.id} silent`;
    if (silence && this.tellsSilence && !this.#told.has(silence))
      note(`Job ${jobTitle(job)} is ${statusText(job)}`);
    if (silence) this.#told.add(silence);
    if (job.state !== JobState.QUEUED) this.#waiting.delete(job.id);
    else this.#waiting.set(job.id, job);
    if (!this.#timer) this.#askAfter(FIRST_PAUSE_MS);
  }

  stop(): void {
    this.#stopped.abort();
    clearTimeout(this.#timer);
  }

  #askAfter(pauseMs: number): void {
    const due = this.#waiting.size > 0 && !this.#stopped.signal.aborted;
    const ask = (): void => {
      // An outage is the watch's to report.
      void this.#ask()
        .catch(() => {})
        .then(() => this.#askAfter(Math.min(pauseMs * 2, LONGEST_PAUSE_MS)));
    };
    this.#timer = due ? setTimeout(ask, pauseMs) : undefined;
  }

  async #ask(): Promise<void> {
    const client = this.connection.client(JobService);
    for (const job of [...this.#waiting.values()].slice(0, JOBS_PER_ROUND)) {
      const { explanation } = await client.explainJob({ jobId: job.id }, { signal: this.#stopped.signal });
      const [hold] = explanation?.holds ?? [];
      if (!hold || !this.#waiting.has(job.id) || this.#told.has(gistOf(hold))) continue;
      this.#told.add(gistOf(hold));
      note(`Job ${jobTitle(job)} waits: ${hold.message}`);
    }
  }
}
