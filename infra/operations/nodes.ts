import { setImmediate as nextTurn } from "node:timers/promises";
import { add, formatResources, type Tally } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import { decode } from "../../domain/wire/decode.js";
import { type Node, NodeSchema } from "../../gen/muster/v1/node_service_pb.js";
import { reservedNodes } from "../../projections/queries/charges.js";
import { nodeRows } from "../../projections/queries/nodes.js";
import { NOW } from "../../projections/queries/now.js";
import type { Core } from "../engine/core.js";

const NODES_PER_STEP = 200;

/** The nodes as they are now, a few at a time, so that a large cell holds no other call up. */
export async function presentNodes({ engine, query }: Core, cluster: string): Promise<Node[]> {
  const [rows, reserved] = await query(
    (views) => [nodeRows(views, cluster, NOW), reservedNodes(views, NOW)] as const,
  );
  const nodes: Node[] = [];
  while (nodes.length < rows.length) {
    await nextTurn();
    await engine.read(({ capacity }) => {
      for (const row of rows.slice(nodes.length, nodes.length + NODES_PER_STEP)) {
        const pods = [...(capacity.nodes.get(nodeKey(row))?.allocations ?? [])];
        const held: Tally = new Map();
        for (const { requests } of pods) add(held, requests);
        nodes.push({
          ...decode(NodeSchema, row.node),
          allocated: formatResources(held),
          jobIds: [...new Set(pods.map(({ jobId }) => jobId))].sort(),
          reservation: reserved.get(nodeKey(row)) ?? "",
        });
      }
    });
  }
  return nodes;
}
