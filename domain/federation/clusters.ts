import type { JsonObject, MessageInitShape } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { FederationEventSchema, Subsystem } from "../../gen/muster/v1/federation_pb.js";
import { hashSecret } from "../access/secret.js";
import type { Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkName } from "../text.js";
import { type Cluster, type Federation, mergeState, type Site } from "./state.js";

const MAX_SUBSYSTEMS = 256;
export const MAX_STATE_CHARACTERS = 64 * 1024;

export function federationEvent(
  cluster: string,
  kind: MessageInitShape<typeof FederationEventSchema>["kind"],
  sentTime?: Timestamp,
): Draft {
  return { area: { case: "federation", value: { cluster, sentTime, kind } } } as Draft;
}

export function requireCluster({ clusters }: Federation, name: string): Cluster {
  const cluster = clusters.get(name);
  if (!cluster) throw new Refusal("not-found", `cluster ${quoted(name)} is not registered`);
  return cluster;
}

/** An unknown cluster and a wrong credential are refused alike. */
export function authenticate(
  { clusters }: Federation,
  name: string,
  credential: "token" | "secret",
  given: string,
): Cluster {
  const cluster = clusters.get(name);
  if (cluster?.[`${credential}Hash`] === hashSecret(given)) return cluster;
  throw new Refusal("denied", `request denied: this is not the ${credential} of a cluster ${quoted(name)}`);
}

export function requireSite({ name, site }: Cluster): Site {
  if (!site) throw new Refusal("wrong-state", `cluster ${quoted(name)} is made of agents, and has no graph`);
  return site;
}

/** A subsystem whose vertices are attached by the ids of the cluster's graph. */
export interface SubsystemGraph {
  /** The request's field that it came in. */
  readonly path: string;
  readonly vertices: readonly {
    readonly fields: Record<string, string>;
    readonly holders: Iterable<string>;
  }[];
}

export function registerSubsystem(
  cluster: Cluster,
  name: string,
  given: SubsystemGraph,
  sent?: Timestamp,
): Draft[] {
  const { graph, subsystems } = requireSite(cluster);
  checkName(name, "subsystem");
  if (subsystems.has(name)) {
    throw new Refusal(
      "already-exists",
      `cluster ${quoted(cluster.name)} already has subsystem ${quoted(name)}`,
    );
  }
  if (subsystems.size >= MAX_SUBSYSTEMS)
    throw new Refusal("exhausted", `a cluster has at most ${MAX_SUBSYSTEMS} subsystems`);
  // A map of all of a large graph's vertices would take long to fill.
  const indexes = new Map<string, number | undefined>();
  for (const { holders } of given.vertices) for (const id of holders) indexes.set(id, undefined);
  graph.vertices.forEach(({ id }, index) => {
    if (indexes.has(id)) indexes.set(id, index);
  });
  const vertices = given.vertices.map(({ fields, holders }) => {
    const attachedTo = [...holders].map((id) => {
      const index = indexes.get(id);
      if (index !== undefined) return index;
      throw invalid(
        given.path,
        `an edge is dangling: ${quoted(id)} is a vertex of neither the subsystem nor the cluster`,
      );
    });
    return { fields, attachedTo };
  });
  return [
    federationEvent(
      cluster.name,
      { case: "subsystemRegistered", value: { name, vertices } as Subsystem },
      sent,
    ),
  ];
}

export function deleteSubsystem(cluster: Cluster, name: string): Draft[] {
  if (!requireSite(cluster).subsystems.has(name)) {
    throw new Refusal("not-found", `cluster ${quoted(cluster.name)} has no subsystem ${quoted(name)}`);
  }
  return [federationEvent(cluster.name, { case: "subsystemDeleted", value: { name } })];
}

/** Sites repeat themselves on a timer, so only what differs is recorded. */
export function updateState({ name, state }: Cluster, given: JsonObject): Draft[] {
  const differs = ([key, value]: [string, unknown]): boolean =>
    JSON.stringify(value) !== JSON.stringify(Object.hasOwn(state, key) ? state[key] : null);
  const changes = Object.fromEntries(Object.entries(given).filter(differs));
  if (Object.keys(changes).length === 0) return [];
  if (JSON.stringify(mergeState(state, changes)).length > MAX_STATE_CHARACTERS) {
    throw invalid(
      "payload",
      `the state would be over ${MAX_STATE_CHARACTERS} characters; a null removes a key`,
    );
  }
  return [federationEvent(name, { case: "clusterStateUpdated", value: { changes } })];
}
