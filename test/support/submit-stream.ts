import { setTimeout as sleep } from "node:timers/promises";
import { isUnavailable } from "../../infra/client/connection.js";
import { type Muster, shellJob } from "./muster.js";

const MOST_JOBS = 50_000;

/** Callers that submit jobs until stopped, each repeating a submit with its client id until it is answered. */
export class SubmitStream {
  /** The job id that each client id was given. */
  readonly acknowledged = new Map<string, string>();
  #next = 0;
  #stopped = false;
  readonly #callers: Promise<unknown>;

  constructor(muster: Muster, jobSet: string, callers = 8) {
    this.#callers = Promise.all(Array.from({ length: callers }, () => this.#call(muster, jobSet)));
    this.#callers.catch(() => {});
  }

  async stop() {
    this.#stopped = true;
    await this.#callers;
  }

  async #call(muster: Muster, jobSet: string) {
    while (!this.#stopped && this.#next < MOST_JOBS) {
      const clientId = `submit-${this.#next++}`;
      // No node is this large, so the jobs stay queued.
      const job = shellJob("true", { jobSet, clientId });
      job.spec.pods[0].requests = { cpu: "1000" };
      for (let tries = 1; !this.acknowledged.has(clientId); tries++) {
        try {
          this.acknowledged.set(clientId, (await muster.jobs.submitJobs({ jobs: [job] })).jobs[0].jobId);
        } catch (error) {
          if (!isUnavailable(error) || tries > 1_000) throw error;
          await sleep(100);
        }
      }
    }
  }
}

export async function listAllJobs(muster: Muster, jobSet = "") {
  const all = [];
  let pageToken = "";
  do {
    const page = await muster.jobs.listJobs({ jobSet, allOwners: true, pageSize: 1_000, pageToken });
    all.push(...page.jobs);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return all;
}
