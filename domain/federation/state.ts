import type { JsonObject, JsonValue } from "@bufbuild/protobuf";
import type { FederationEvent, ResourceGraph, Subsystem } from "../../gen/muster/v1/federation_pb.js";
import type { JobEvent } from "../../gen/muster/v1/job_events_pb.js";
import { type Folded, fold } from "./fold.js";

/** What only a cluster with its own scheduler has. */
export interface Site {
  readonly graph: ResourceGraph;
  readonly subsystems: Map<string, Subsystem>;
  /** The ids of the jobs that it has yet to accept, by alias, oldest first. */
  readonly waiting: Map<number, string>;
}

export interface Cluster {
  readonly name: string;
  queue: string;
  tokenHash: string;
  secretHash: string;
  state: JsonObject;
  readonly site: Site | undefined;
}

export interface Federation {
  readonly clusters: Map<string, Cluster>;
  /** Where each job that waits for a site is. */
  readonly routes: Map<string, { readonly cluster: string; readonly alias: number }>;
  lastAlias: number;
}

export function createFederation(): Federation {
  return { clusters: new Map(), routes: new Map(), lastAlias: 0 };
}

const folds = new WeakMap<Site, Folded>();

/** Worked out at the first match, so that neither a registration nor a replay waits for it. */
export function foldedOf(site: Site): Folded {
  const folded = folds.get(site) ?? fold(site.graph, site.subsystems.values());
  folds.set(site, folded);
  return folded;
}

export function mergeState(state: JsonObject, changes: JsonObject = {}): JsonObject {
  const entries: [string, JsonValue][] = Object.entries({ ...state, ...changes });
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

export function evolveFederation(federation: Federation, { cluster: name, kind }: FederationEvent): void {
  if (kind.case === "clusterRegistered") {
    const { graph, queue, tokenHash, secretHash } = kind.value;
    const site = graph && { graph, subsystems: new Map(), waiting: new Map() };
    federation.clusters.set(name, { name, queue, tokenHash, secretHash, state: {}, site });
    return;
  }
  const cluster = federation.clusters.get(name);
  if (!cluster) throw new Error(`${kind.case} for cluster ${name}, which is not registered`);
  const { site } = cluster;
  switch (kind.case) {
    case "clusterQueueSet":
      cluster.queue = kind.value.queue;
      break;
    case "clusterCredentialsRenewed":
      cluster.tokenHash = kind.value.tokenHash || cluster.tokenHash;
      cluster.secretHash = kind.value.secretHash || cluster.secretHash;
      break;
    case "clusterStateUpdated":
      cluster.state = mergeState(cluster.state, kind.value.changes);
      break;
    case "clusterDeleted":
      federation.clusters.delete(name);
      break;
    case "subsystemRegistered":
    case "subsystemDeleted":
      if (!site) throw new Error(`${kind.case} for cluster ${name}, which has no graph`);
      if (kind.case === "subsystemDeleted") site.subsystems.delete(kind.value.name);
      else site.subsystems.set(kind.value.name, kind.value);
      folds.delete(site);
      break;
    case "jobRouted": {
      const { jobId, alias, algorithm } = kind.value;
      if (algorithm) federation.lastAlias = alias;
      site?.waiting.set(alias, jobId);
      if (site) federation.routes.set(jobId, { cluster: name, alias });
      break;
    }
  }
}

/** A job that has ended, however it did, no longer waits for its site. */
export function forgetEndedJob({ routes, clusters }: Federation, { jobId, kind }: JobEvent): void {
  const route = kind.case === "jobEnded" && routes.get(jobId);
  if (!route) return;
  routes.delete(jobId);
  clusters.get(route.cluster)?.site?.waiting.delete(route.alias);
}
