import { create } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { type Dependency, DependencySchema } from "../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { listJobs } from "../../infra/client/jobs.js";
import { retrying } from "../../infra/client/retry.js";
import { collectList } from "../support/options/parsers.js";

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
    if (ConnectError.from(error).code === Code.NotFound) return undefined;
    throw error;
  }
}

async function dependencyOn(connection: Connection, name: string, queue: string): Promise<Dependency> {
  const job = WHOLE_ID.test(name) ? await jobNamed(connection, name) : undefined;
  if (job) return create(DependencySchema, { on: job });
  for (const where of [queue, ""]) {
    const { jobs } = await listJobs(connection, { queue: where, jobSet: name, allOwners: true }, 1);
    if (jobs.length > 0)
      return create(DependencySchema, { on: { case: "jobSet", value: { queue: where, name } } });
  }
  const on = await jobNamed(connection, name);
  if (!on) throw new Error(`--after: there is no job or job set ${JSON.stringify(name)}`);
  return create(DependencySchema, { on });
}

/** Each name is a job's whole id, else a job set in `queue`, else one elsewhere, else the start of an id. */
export async function resolveAfter(
  connection: Connection,
  names: readonly string[] = [],
  queue = "default",
): Promise<Dependency[]> {
  const dependencies: Dependency[] = [];
  for (const name of new Set(names)) dependencies.push(await dependencyOn(connection, name, queue));
  return dependencies;
}
