// The jobs that the options of squeue, sacct and scancel select.
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expandHosts } from "../../../domain/jobs/host-list.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { listJobs } from "../../../infra/client/jobs.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { distinct, UNFINISHED, type Users } from "./find.js";
import { nodesOf, stateFilter } from "./job-fields.js";

/** Undefined if the options name nobody. */
export function ownersIn(options: Options, users: Users): string[] | undefined {
  return options.has("me") ? [users.caller] : options.list("user")?.map((name) => users.ownerNamed(name));
}

/** The unfinished jobs of the owners, or of everyone, and those that ended after `sinceMs`. Oldest first. */
export async function jobsOf(
  connection: Connection,
  owners: readonly string[] | undefined,
  sinceMs?: number,
): Promise<Job[]> {
  const when = sinceMs === undefined ? { states: UNFINISHED } : { endedAfter: timestampFromMs(sinceMs) };
  const lists = await Promise.all(
    (owners ?? [""]).map((owner) => listJobs(connection, { ...when, owner, allOwners: true })),
  );
  return distinct(lists.map(({ jobs }) => jobs));
}

export function filterOf(options: Options, users: Users): (job: Job) => boolean {
  const owners = ownersIn(options, users);
  const [names, queues, accounts] = ["name", "partition", "account"].map((name) => options.list(name));
  const nodes = options.read("nodelist", expandHosts);
  const isInState = stateFilter(options.list("state"));
  const allows = (wanted: readonly string[] | undefined, value = ""): boolean =>
    wanted?.includes(value) ?? true;
  return (job) =>
    allows(owners, job.owner) &&
    allows(names, job.name) &&
    allows(queues, job.queue) &&
    allows(accounts, job.slurm?.account) &&
    isInState(job) &&
    (!nodes || nodesOf(job).some((node) => nodes.includes(node)));
}
