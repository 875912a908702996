import { create } from "@bufbuild/protobuf";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { type Dependency, DependencySchema, JobSetNameSchema, Outcome } from "../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { listJobs } from "../../infra/client/jobs.js";
import { isNotFound, retrying } from "../../infra/client/retry.js";
import { Misuse } from "../support/failure.js";
import { collectList } from "../support/options/parsers.js";
import { note } from "../support/output/print.js";
import type { OwnerOptions } from "./selector.js";

const WHOLE_ID = /^[0-9a-z]{26}$/i;

/** Takes lines as well as commas, since `--detach` prints an id a line. */
export function collectAfter(text: string, earlier?: string[]): string[] {
  return collectList(text.trim().replaceAll("\n", ","), earlier);
}

async function jobNamed(connection: Connection, jobId: string): Promise<Dependency["on"] | undefined> {
  try {
    const { id } = await retrying(connection, () => connection.client(JobService).getJob({ jobId }));
    return { case: "jobId", value: id };
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

export interface AfterOptions extends OwnerOptions {
  readonly queue?: string;
  readonly after?: string[];
  readonly afterAny?: string[];
  readonly afterFailure?: string[];
}

async function setNamed(
  connection: Connection,
  name: string,
  options: AfterOptions,
): Promise<Dependency["on"] | undefined> {
  const { queue = "default", owner, all } = options;
  for (const where of [queue, ""]) {
    const [job] = (await listJobs(connection, { queue: where, jobSet: name, owner, allOwners: all }, 1)).jobs;
    if (job)
      return {
        case: "jobSet",
        value: create(JobSetNameSchema, { queue: where, name, owner: all ? "" : job.owner }),
      };
  }
  return undefined;
}

async function dependencyOn(
  connection: Connection,
  name: string,
  options: AfterOptions,
): Promise<Dependency["on"]> {
  const job = WHOLE_ID.test(name) ? await jobNamed(connection, name) : undefined;
  const on = job ?? (await setNamed(connection, name, options)) ?? (await jobNamed(connection, name));
  if (on?.case === "jobSet" && /^[1-9]\d*$/.test(name))
    note(`${name} is taken for the job set of that name. For the job of that number, give its id.`);
  if (on) return on;
  const isOthers = await setNamed(connection, name, { all: true });
  throw new Error(
    isOthers
      ? `--after: job set ${JSON.stringify(name)} has no job of ${options.owner ?? "yours"}; for others' jobs, add --owner USER or --all`
      : `--after: there is no job or job set ${JSON.stringify(name)}`,
  );
}

/** Each name is a job's whole id, else a job set in the job's queue, else one elsewhere, else a number or the start of an id. */
export async function resolveAfter(connection: Connection, options: AfterOptions): Promise<Dependency[]> {
  const wanted = [
    [Outcome.UNSPECIFIED, options.after],
    [Outcome.ANY, options.afterAny],
    [Outcome.FAILURE, options.afterFailure],
  ] as const;
  const dependencies: Dependency[] = [];
  for (const [outcome, names] of wanted)
    for (const name of new Set(names))
      dependencies.push(
        create(DependencySchema, { on: await dependencyOn(connection, name, options), outcome }),
      );
  if ((options.owner || options.all) && !dependencies.some(({ on }) => on.case === "jobSet"))
    throw new Misuse("--owner and --all say whose jobs a job set in --after means, and there is none");
  return dependencies;
}
