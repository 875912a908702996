import { fromBinary } from "@bufbuild/protobuf";
import { type Queue, QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import type { Views } from "../views.js";
import { NOW } from "./events.js";

interface Row {
  readonly config: Uint8Array | null;
}

export function findQueue(views: Views, name: string, at = NOW): Queue | undefined {
  const sql = "SELECT config FROM queues WHERE name = ? AND position <= ? ORDER BY position DESC LIMIT 1";
  const config = views.get<Row>(sql, name, at)?.config;
  return config ? fromBinary(QueueSchema, config) : undefined;
}

/** By name. */
export function listQueues(views: Views, at = NOW): Queue[] {
  return views
    .all<Row>("SELECT config, max(position) FROM queues WHERE position <= ? GROUP BY name ORDER BY name", at)
    .flatMap(({ config }) => (config ? fromBinary(QueueSchema, config) : []));
}
