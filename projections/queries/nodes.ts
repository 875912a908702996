import { fromBinary } from "@bufbuild/protobuf";
import { add, formatResources, parseResources, type Tally } from "../../domain/capacity/resources.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import { type Node, NodeSchema } from "../../gen/muster/v1/node_service_pb.js";
import type { Views } from "../views.js";

interface Row {
  readonly cluster: string;
  readonly name: string;
  readonly node: Uint8Array;
}

function withAllocations(views: Views, row: Row): Node {
  const allocations = views.all<{ id: string; requests: string }>(
    `SELECT id, requests FROM allocations CROSS JOIN jobs USING (job)
     WHERE cluster = ? AND node = ? AND to_position IS NULL ORDER BY job`,
    row.cluster,
    row.name,
  );
  const allocated: Tally = new Map();
  for (const { requests } of allocations) add(allocated, parseResources(JSON.parse(requests), "requests"));
  const jobIds = [...new Set(allocations.map(({ id }) => id))];
  return { ...fromBinary(NodeSchema, row.node), allocated: formatResources(allocated), jobIds };
}

/** With no cluster, those of every cluster. */
export function listNodes(views: Views, cluster = ""): Node[] {
  return views
    .all<Row>("SELECT * FROM nodes WHERE ? IN (cluster, '') ORDER BY cluster, name", cluster)
    .map((row) => withAllocations(views, row));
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
  const [row, other] = views.all<Row>(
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
  return withAllocations(views, row);
}
