import { fromBinary } from "@bufbuild/protobuf";
import { noSuchQueue } from "../../domain/jobs/queues.js";
import { type Queue, QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import type { Views } from "../views.js";
import { NOW } from "./now.js";

interface Row {
  readonly config: Uint8Array | null;
}

export function findQueue(views: Views, name: string, at = NOW): Queue | undefined {
  const sql = "SELECT config FROM queues WHERE name = ? AND position <= ? ORDER BY position DESC LIMIT 1";
  const config = views.get<Row>(sql, name, at)?.config;
  return config ? fromBinary(QueueSchema, config) : undefined;
}

/** For a filter, where a misspelt name must not pass for an empty queue. One that was deleted is still known. */
export function requireKnownQueue(views: Views, name: string): void {
  if (name !== "" && !views.get("SELECT 1 FROM queues WHERE name = ?", name)) throw noSuchQueue(name);
}

/** By name. */
export function listQueues(views: Views, at = NOW): Queue[] {
  return views
    .all<Row>("SELECT config, max(position) FROM queues WHERE position <= ? GROUP BY name ORDER BY name", at)
    .flatMap(({ config }) => (config ? fromBinary(QueueSchema, config) : []));
}
