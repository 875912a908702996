import { setImmediate as nextTurn } from "node:timers/promises";
import { add, formatResources, type Tally } from "../../domain/capacity/resources.js";
import { type Capacity, nodeKey } from "../../domain/capacity/state.js";
import { decode } from "../../domain/wire/decode.js";
import { type ListNodesRequest, type Node, NodeSchema } from "../../gen/muster/v1/node_service_pb.js";
import { reservedNodes } from "../../projections/queries/charges.js";
import { positionOf } from "../../projections/queries/moments.js";
import { type NodeRow, nodeRows, withAllocations } from "../../projections/queries/nodes.js";
import { NOW } from "../../projections/queries/now.js";
import { isTroubled, nodeNamed } from "../client/wording/nodes.js";
import type { Core } from "../engine/core.js";
import { paced, pacedSteps } from "../support/pacing.js";

const NODES_PER_STEP = 200;

function presentNode(capacity: Capacity, row: NodeRow, reservation = ""): Node {
  const pods = [...(capacity.nodes.get(nodeKey(row))?.allocations ?? [])];
  const held: Tally = new Map();
  for (const { requests } of pods) add(held, requests);
  return {
    ...decode(NodeSchema, row.node),
    allocated: formatResources(held),
    jobIds: [...new Set(pods.map(({ jobId }) => jobId))].sort(),
    reservation,
  };
}

/** A few at a time, so that a large cell holds no other call up. */
async function withPresentPods({ engine, query }: Core, rows: readonly NodeRow[]): Promise<Node[]> {
  const reserved = await query((views) => reservedNodes(views, NOW));
  const nodes: Node[] = [];
  while (nodes.length < rows.length) {
    await nextTurn();
    await engine.read(({ capacity }) => {
      for (const row of rows.slice(nodes.length, nodes.length + NODES_PER_STEP))
        nodes.push(presentNode(capacity, row, reserved.get(nodeKey(row))));
    });
  }
  return nodes;
}

export async function listNodes(
  core: Core,
  request: ListNodesRequest,
): Promise<{ nodes: Node[]; nextPageToken: string }> {
  const at = await core.query((views) => positionOf(views, request.at));
  const size = request.pageSize || Number.POSITIVE_INFINITY;
  const rows: NodeRow[] = [];
  let step: NodeRow[] = [];
  do {
    const filter = { ...request, after: step.at(-1) ?? nodeNamed(request.pageToken) };
    step = await paced(() => nodeRows(core.views, filter, at, NODES_PER_STEP));
    rows.push(...step.filter(({ node }) => !request.troubled || isTroubled(decode(NodeSchema, node))));
  } while (step.length === NODES_PER_STEP && rows.length <= size);
  const page = rows.slice(0, size);
  const last = rows.length > size && page.at(-1);
  const nodes = await (request.at
    ? pacedSteps(withAllocations(core.views, page, at))
    : withPresentPods(core, page));
  return { nodes, nextPageToken: last ? nodeKey(last) : "" };
}
