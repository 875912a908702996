import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { NodeService } from "../../gen/muster/v1/node_service_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { withConnection } from "../support/options/client.js";
import type { Noun } from "./candidates.js";

/** Nobody waits longer for a key press. */
const PATIENCE_MS = 2000;

const ownJobs = async (connection: Connection) => (await connection.client(JobService).listJobs({})).jobs;

const LISTS: Record<Noun, (connection: Connection) => Promise<(string | undefined)[]>> = {
  job: async (connection) => (await ownJobs(connection)).map(({ id }) => id),
  "job-set": async (connection) => (await ownJobs(connection)).map(({ jobSet }) => jobSet),
  queue: async (connection) =>
    (await connection.client(QueueService).listQueues({})).queues.map(({ queue }) => queue?.name),
  node: async (connection) =>
    (await connection.client(NodeService).listNodes({})).nodes.map(({ spec }) => spec?.name),
  "priority-class": async (connection) =>
    (await connection.client(QueueService).listPriorityClasses({})).priorityClasses.map(({ name }) => name),
  kind: async () => [...(await import("../../projections/queries/event-filter.js")).EVENT_KINDS],
};

/** Asks the server that a command with no options would. Any failure gives no names. */
export function namesOf(noun: Noun): Promise<string[]> {
  return withConnection({}, async (connection) => {
    setTimeout(() => process.exit(0), PATIENCE_MS).unref();
    const names = await LISTS[noun](connection);
    return names.flatMap((name) => name ?? []);
  }).catch(() => []);
}
