import { create, fromBinary } from "@bufbuild/protobuf";
import { add, formatResources, parseResources, type Tally } from "../../domain/capacity/resources.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import { type Cluster, ClusterSchema } from "../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../gen/muster/v1/federation_pb.js";
import type { Job } from "../../gen/muster/v1/job_service_pb.js";
import { type Node, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import type { Views } from "../views.js";
import { readSubmission } from "./jobs.js";
import { listNodes } from "./nodes.js";

function withNodes(cluster: Cluster, nodes: readonly Node[]): Cluster {
  const total: Tally = new Map();
  for (const { spec } of nodes) add(total, parseResources(spec?.resources ?? {}, "resources"));
  return { ...cluster, nodes: nodes.length, resources: formatResources(total) };
}

/** With a name, only that cluster. */
export function listClusters(views: Views, only = ""): Cluster[] {
  const rows = views.all<{ cluster: Uint8Array; waiting: number }>(
    `SELECT cluster, (SELECT count(*) FROM routes WHERE cluster = name AND position IS NOT NULL) AS waiting
     FROM clusters WHERE ? IN (name, '')`,
    only,
  );
  const registered = rows.map((row) => ({
    ...fromBinary(ClusterSchema, row.cluster),
    waitingJobs: row.waiting,
  }));
  const clusters = new Map(registered.map((cluster) => [cluster.name, cluster]));
  const members = new Map<string, Node[]>();
  for (const node of listNodes(views, only)) {
    if (node.state !== NodeState.READY && node.state !== NodeState.SILENT) continue;
    if (!members.get(node.cluster)?.push(node)) members.set(node.cluster, [node]);
  }
  for (const [name, nodes] of members) {
    const cluster = clusters.get(name) ?? create(ClusterSchema, { name, kind: ClusterKind.AGENTS });
    if (cluster.kind === ClusterKind.AGENTS) clusters.set(name, withNodes(cluster, nodes));
  }
  return [...clusters.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function readCluster(views: Views, name: string): Cluster {
  const [cluster] = name ? listClusters(views, name) : [];
  if (!cluster) throw new Refusal("not-found", `cluster ${quoted(name)} does not exist`);
  return cluster;
}

/** More than the bytes of one reply can hold. */
const MAX_OFFERED = 20_000;

/** What a site has yet to accept, oldest first. A limit below 1 is none. */
export function* waitingJobs(
  views: Views,
  cluster: string,
  limit: number,
): Generator<{ alias: number; spec: JobSpec | undefined }> {
  const sql =
    "SELECT job, alias FROM routes WHERE cluster = ? AND position IS NOT NULL ORDER BY position LIMIT ?";
  for (const row of views.all<{ job: number; alias: number }>(
    sql,
    cluster,
    limit < 1 ? MAX_OFFERED : Math.min(limit, MAX_OFFERED),
  )) {
    yield { alias: row.alias, spec: readSubmission(views, row)?.spec };
  }
}

/** For the explanation of a job that came through Rainbow's API. */
export function routeOf({ id }: Job, views: Views): string[] {
  const sql = "SELECT cluster, alias FROM jobs CROSS JOIN routes USING (job) WHERE id = ?";
  const route = views.get<{ cluster: string; alias: number }>(sql, id);
  return route ? [`It is Rainbow job ${route.alias}, for cluster ${quoted(route.cluster)}.`] : [];
}
