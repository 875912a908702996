import { formatResources } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import { toEnd } from "../../domain/steps.js";
import { decode } from "../../domain/wire/decode.js";
import type { NodeName } from "../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeSchema, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import type { Views } from "../views.js";
import { addHoldings, allocationPagesAt, allocationsAt, type Holding } from "./allocations.js";
import { reservedNodes } from "./charges.js";
import { NOW } from "./now.js";

export interface NodeRow {
  readonly cluster: string;
  readonly name: string;
  /** Empty once the node has gone. */
  readonly agent: string;
  readonly node: Uint8Array;
}

/** The nodes, with what they held at that position. It yields between steps. */
export function* withAllocations(views: Views, rows: readonly NodeRow[], at = NOW): Generator<void, Node[]> {
  const holdings = new Map<string, Holding>();
  const only = rows.length === 1 ? rows[0]?.name : undefined;
  for (const page of only ? [allocationsAt(views, at, only)] : allocationPagesAt(views, at)) {
    addHoldings(holdings, page);
    yield;
  }
  const reserved = reservedNodes(views, at);
  const nodes: Node[] = [];
  for (const row of rows) {
    const { resources = new Map(), jobIds = [] } = holdings.get(nodeKey(row)) ?? {};
    const held = { allocated: formatResources(resources), jobIds: [...jobIds] };
    nodes.push(
      Object.assign(decode(NodeSchema, row.node), held, { reservation: reserved.get(nodeKey(row)) ?? "" }),
    );
    yield;
  }
  return nodes;
}

/** Each part that is given and not empty narrows the rest. */
export interface NodeFilter {
  readonly cluster?: string;
  readonly name?: string;
  /** Part of the name. */
  readonly search?: string;
  /** Only those that follow this one. */
  readonly after?: Pick<NodeRow, "cluster" | "name"> | undefined;
}

/** By cluster, then name. A limit of -1 is none. */
export function nodeRows(views: Views, filter: NodeFilter, at: number, limit = -1): NodeRow[] {
  const { cluster = "", name = "", search = "", after } = filter;
  return views.all(
    `SELECT past.* FROM nodes CROSS JOIN node_versions AS past USING (cluster, name)
     WHERE (nodes.cluster, nodes.name) > (:afterCluster, :afterName) AND :cluster IN (cluster, '')
     AND :name IN (name, '') AND instr(lower(name), lower(:search)) AND position = (
       SELECT max(position) FROM node_versions WHERE cluster = nodes.cluster AND name = nodes.name AND position <= :at
     ) ORDER BY nodes.cluster, nodes.name LIMIT :limit`,
    { cluster, name, search, afterCluster: after?.cluster ?? "", afterName: after?.name ?? "", at, limit },
  );
}

/** Without what they hold. */
export function listNodes(views: Views, cluster = ""): Node[] {
  const sql = "SELECT node FROM nodes WHERE ? IN (cluster, '') ORDER BY cluster, name";
  return views.all<NodeRow>(sql, cluster).map(({ node }) => decode(NodeSchema, node));
}

/** As it was at that position, without what it held. */
export function nodeAt(
  views: Views,
  { cluster, name }: Pick<NodeName, "cluster" | "name">,
  at: number,
): Node | undefined {
  const row = views.get<Pick<NodeRow, "node">>(
    "SELECT node FROM node_versions WHERE cluster = ? AND name = ? AND position <= ? ORDER BY position DESC LIMIT 1",
    cluster,
    name,
    at,
  );
  return row && decode(NodeSchema, row.node);
}

/** Whether the node's agent was silent or lost at that position. */
export function isOutOfContact(views: Views, node: NodeName, at = NOW): boolean {
  const state = nodeAt(views, node, at)?.state;
  return state === NodeState.SILENT || state === NodeState.LOST;
}

/** The cluster of each node that is lost, and has neither returned nor been removed. */
export function lostNodeClusters(views: Views): string[] {
  const gone = views.all<NodeRow>("SELECT * FROM nodes WHERE agent = ''");
  return gone
    .filter(({ node }) => decode(NodeSchema, node).state === NodeState.LOST)
    .map(({ cluster }) => cluster);
}

/** The position of the latest change to any node. */
export function lastNodeChange(views: Views): number {
  return views.get<{ last: number | null }>("SELECT max(position) AS last FROM node_versions")?.last ?? 0;
}

/** Undefined once the node has gone. */
export function agentOfNode(views: Views, cluster: string, name: string): string | undefined {
  return (
    views.get<{ agent: string }>("SELECT agent FROM nodes WHERE cluster = ? AND name = ?", cluster, name)
      ?.agent || undefined
  );
}

/** The cluster may be empty if only one has a node of that name. */
export function requireNode(views: Views, cluster: string, name: string): Node {
  const [row, other] = views.all<NodeRow>(
    "SELECT * FROM nodes WHERE name = ? AND ? IN (cluster, '')",
    name,
    cluster,
  );
  if (!row)
    throw new Refusal(
      "not-found",
      `node ${quoted(name)} does not exist${cluster && ` in cluster ${quoted(cluster)}`}`,
    );
  if (other)
    throw new Refusal("invalid", `more than one cluster has a node ${quoted(name)}; name the cluster`);
  return toEnd(withAllocations(views, [row]))[0] as Node;
}
