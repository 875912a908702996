import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { ClusterKind, type ResourceGraph } from "../../../gen/muster/v1/federation_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { hashSecret } from "../../access/secret.js";
import type { Node } from "../../capacity/state.js";
import { type Decision, type Draft, record } from "../../decision.js";
import { federationEvent, requireCluster } from "../../federation/clusters.js";
import { graphTotals } from "../../federation/fold.js";
import type { Cluster } from "../../federation/state.js";
import { jobEvent } from "../../jobs/events.js";
import { requireQueue } from "../../jobs/queues.js";
import { quoted, Refusal } from "../../refusal.js";
import { checkClusterName, checkLine } from "../../text.js";
import type { State } from "../state.js";

const MAX_CLUSTERS = 10_000;

export interface Credentials {
  readonly token: string;
  readonly secret: string;
}

export interface Registration extends Credentials {
  readonly name: string;
  /** Without one, the cluster is that of the agents that give this name. */
  readonly graph?: ResourceGraph | undefined;
  readonly queue?: string;
  readonly subsystem?: string;
  readonly sent?: Timestamp | undefined;
}

export function nodesOf({ capacity }: State, cluster: string): Node[] {
  return [...capacity.nodes.values()].filter((node) => node.cluster === cluster);
}

function hashesOf({ token, secret }: Credentials): { tokenHash: string; secretHash: string } {
  return { tokenHash: token && hashSecret(token), secretHash: secret && hashSecret(secret) };
}

export function registerCluster(state: State, registration: Registration): Decision<void> {
  const { name, graph, queue = "", subsystem = "", sent } = registration;
  const { clusters } = state.federation;
  checkClusterName(name, "name");
  checkLine(subsystem, "subsystem", 253);
  if (queue) requireQueue(state.jobs, queue);
  if (clusters.has(name))
    throw new Refusal("already-exists", `cluster ${quoted(name)} is already registered`);
  if (graph && nodesOf(state, name).length > 0) {
    throw new Refusal("already-exists", `${quoted(name)} is the name of a cluster of agents`);
  }
  if (clusters.size >= MAX_CLUSTERS)
    throw new Refusal("exhausted", `there can be at most ${MAX_CLUSTERS} clusters`);
  const kind = graph ? ClusterKind.SITE : ClusterKind.AGENTS;
  const value = {
    kind,
    graph,
    resources: graph && graphTotals(graph),
    subsystem,
    queue,
    ...hashesOf(registration),
  };
  return record([federationEvent(name, { case: "clusterRegistered", value }, sent)]);
}

export function setClusterQueue({ federation, jobs }: State, name: string, queue: string): Decision<void> {
  if (queue) requireQueue(jobs, queue);
  if (requireCluster(federation, name).queue === queue) return record([]);
  return record([federationEvent(name, { case: "clusterQueueSet", value: { queue } })]);
}

/** A credential that is empty stays as it was. */
export function renewCredentials({ federation }: State, name: string, fresh: Credentials): Decision<void> {
  requireCluster(federation, name);
  return record([federationEvent(name, { case: "clusterCredentialsRenewed", value: hashesOf(fresh) })]);
}

export function stranded(jobId: string, cluster: string): Draft {
  const message = `cluster ${quoted(cluster)} was deleted before it accepted the job`;
  const failure = { cause: Cause.CANNOT_START, message };
  return jobEvent(jobId, { case: "jobEnded", value: { state: JobState.FAILED, failure } });
}

/** Fails the oldest jobs that wait for a site that is being deleted. The result is their number. */
export function strandSome({ name, site }: Cluster, most: number): Decision<number> {
  const events: Draft[] = [];
  for (const jobId of site?.waiting.values() ?? []) if (events.push(stranded(jobId, name)) >= most) break;
  return { events, result: events.length };
}

/** The result is the number of jobs that fail with it. */
export function deleteCluster(cluster: Cluster): Decision<number> {
  const { events, result } = strandSome(cluster, Number.POSITIVE_INFINITY);
  return {
    events: [...events, federationEvent(cluster.name, { case: "clusterDeleted", value: {} })],
    result,
  };
}
