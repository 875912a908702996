import { create } from "@bufbuild/protobuf";
import {
  add,
  formatResources,
  type Resources,
  subtract,
  type Tally,
} from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import { decode } from "../../domain/wire/decode.js";
import { dominantShare, fairShares } from "../../domain/workflows/scheduling/shares.js";
import { NodeSchema } from "../../gen/muster/v1/node_service_pb.js";
import { type QueueStatus, QueueStatusSchema } from "../../gen/muster/v1/queue_service_pb.js";
import type { Views } from "../views.js";
import { requestsReader } from "./allocations.js";
import { chargesAt } from "./charges.js";
import { countJobs } from "./jobs.js";
import { type NodeRow, nodeRows } from "./nodes.js";
import { NOW } from "./now.js";
import { listQueues } from "./queues.js";

/** What the present nodes offer, read at rising positions. */
export class CapacityReader {
  readonly #nodes = new Map<string, Resources>();
  readonly #total: Tally = new Map();
  readonly #read = requestsReader();
  #position: number | undefined;

  constructor(private readonly views: Views) {}

  at(position: number): Resources {
    const changes =
      this.#position === undefined
        ? nodeRows(this.views, {}, position)
        : this.views.all<NodeRow>(
            "SELECT * FROM node_versions WHERE position > ? AND position <= ? ORDER BY position",
            this.#position,
            position,
          );
    this.#position = position;
    for (const row of changes) {
      const offered = row.agent === "" ? undefined : decode(NodeSchema, row.node).spec?.resources;
      const resources = this.#read(JSON.stringify(offered ?? {}));
      add(this.#total, resources);
      subtract(this.#total, this.#nodes.get(nodeKey(row)) ?? new Map());
      this.#nodes.set(nodeKey(row), resources);
    }
    return new Map(this.#total);
  }
}

/** By name, with the capacity that their shares are of. */
export function listQueueStatuses(
  views: Views,
  at = NOW,
): { queues: QueueStatus[]; capacity: Record<string, string> } {
  const queues = listQueues(views, at);
  const counts = countJobs(views, at);
  const holdings = chargesAt(views, at);
  const capacity = new CapacityReader(views).at(at);
  const entitled = fairShares(queues.filter(({ name }) => counts.has(name)));
  const statuses = queues.map((queue) => {
    const held = holdings.get(queue.name) ?? new Map();
    return create(QueueStatusSchema, {
      queue,
      queuedJobs: counts.get(queue.name)?.queued,
      activeJobs: counts.get(queue.name)?.active,
      allocated: formatResources(held),
      share: dominantShare(held, capacity),
      fairShare: entitled.get(queue.name),
    });
  });
  return { queues: statuses, capacity: formatResources(capacity) };
}
