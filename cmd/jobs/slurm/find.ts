// Jobs by Slurm's names for them: `12`, `12_3` and `12_[1-4]`. An array's number means all of its jobs,
// except inside the first, whose own number it is too. `12_*` means them all anywhere.

import { ConnectError } from "@connectrpc/connect";
import { expandHosts, foldNumerals } from "../../../domain/jobs/host-list.js";
import { arrayNumberOf } from "../../../domain/jobs/slurm.js";
import { quoted } from "../../../domain/refusal.js";
import { type Job, JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../../gen/muster/v1/token_service_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { listJobs } from "../../../infra/client/jobs.js";
import { isNotFound, retrying } from "../../../infra/client/retry.js";
import { unixUser } from "./command.js";

export const UNFINISHED = [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING];
const CALLS_AT_ONCE = 32;

export function isArrayTask(job: Job): boolean {
  return !!job.slurm && !!job.array;
}

export function idOf(job: Job): string {
  return isArrayTask(job) ? `${arrayNumberOf(job)}_${job.arrayIndex}` : String(job.number);
}

export function getJob(connection: Connection, jobId: string): Promise<Job> {
  return retrying(connection, () => connection.client(JobService).getJob({ jobId }));
}

/** The jobs of each name, oldest first. An unknown name has none. */
export async function findJobs(connection: Connection, names: readonly string[]): Promise<Job[][]> {
  const families = new Map<string, Promise<Job[]>>();
  async function familyOf(number: string): Promise<Job[]> {
    const job = await getJob(connection, number).catch((error) => {
      if (isNotFound(error)) return undefined;
      const isHidden = ConnectError.from(error).rawMessage.includes("may not watch");
      throw isHidden
        ? new Error(`job ${number} is not yours, and you may not see others' jobs in its queue`)
        : error;
    });
    if (!job || !isArrayTask(job) || job.array?.position !== 0) return job ? [job] : [];
    const { queue, jobSet, owner } = job;
    const { jobs } = await listJobs(connection, { queue, jobSet, owner });
    return jobs.filter((each) => isArrayTask(each) && arrayNumberOf(each) === job.number).reverse();
  }
  async function find(name: string): Promise<Job[]> {
    const [, number, tasks] =
      /^([1-9]\d{0,14}|0[0-9a-z]{25})(?:_(\d+|\[[\d,-]+(?:%\d+)?\]|\*))?$/.exec(name) ?? [];
    if (!number) throw new Error(`Invalid job id: ${quoted(name)}`);
    const family = families.get(number) ?? familyOf(number);
    families.set(number, family);
    if (name === process.env.SLURM_JOB_ID) return (await family).slice(0, 1);
    if (tasks === undefined || tasks === "*") return family;
    const indexes = new Set(expandHosts(tasks.replace(/%\d+/, "")).map(Number));
    return (await family).filter(({ arrayIndex = -1 }) => indexes.has(arrayIndex));
  }
  const found: Job[][] = [];
  for (let start = 0; start < names.length; start += CALLS_AT_ONCE)
    found.push(...(await Promise.all(names.slice(start, start + CALLS_AT_ONCE).map(find))));
  return found;
}

export function distinct(lists: readonly Job[][]): Job[] {
  return [...new Map(lists.flat().map((job) => [job.number, job])).values()].sort(
    (a, b) => a.number - b.number,
  );
}

/** Scripts say `-u $USER` for "mine", whatever the token's user is called. So that name stands for the caller. */
export class Users {
  readonly #local = unixUser();

  private constructor(readonly caller: string) {}

  static async of(connection: Connection): Promise<Users> {
    return new Users((await retrying(connection, () => connection.client(TokenService).getCaller({}))).user);
  }

  ownerNamed(name: string): string {
    return name === this.#local || name === String(process.getuid?.()) ? this.caller : name;
  }

  nameOf(owner: string): string {
    return owner === this.caller ? this.#local || owner : owner;
  }
}

export interface Row {
  readonly id: string;
  readonly job: Job;
  /** Such as `0-2,5%2`, in an array. */
  readonly indexes: string;
}

/** With `folds`, the tasks of an array that have never started share a row. */
export function rowsOf(jobs: readonly Job[], folds: boolean): Row[] {
  const groups = new Map<number, Job[]>();
  for (const job of jobs) {
    const isFolded = folds && isArrayTask(job) && job.state === JobState.QUEUED && job.runs.length === 0;
    const key = isFolded ? -arrayNumberOf(job) : job.number;
    if (!groups.get(key)?.push(job)) groups.set(key, [job]);
  }
  return [...groups].map(([key, group]) => {
    const job = group[0] as Job;
    if (key > 0) return { id: idOf(job), job, indexes: isArrayTask(job) ? String(job.arrayIndex) : "" };
    const limit = job.array?.maxRunning ? `%${job.array.maxRunning}` : "";
    const indexes = foldNumerals(group.map(({ arrayIndex }) => String(arrayIndex))) + limit;
    return { id: `${-key}_[${indexes}]`, job, indexes };
  });
}
