import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { mergeState } from "../domain/federation/state.js";
import { type Cluster, ClusterSchema } from "../gen/muster/v1/cluster_service_pb.js";
import { type Event, EventSchema } from "../gen/muster/v1/event_pb.js";
import { ClusterKind, type FederationEvent } from "../gen/muster/v1/federation_pb.js";
import type { Projection, Tags } from "./projection.js";

function changesBy(cluster: Cluster, kind: FederationEvent["kind"], time: Event["time"]): Partial<Cluster> {
  switch (kind.case) {
    case "clusterRegistered": {
      const { resources, queue } = kind.value;
      return {
        kind: kind.value.kind,
        registerTime: time,
        queue,
        resources,
        nodes: Math.min(Number.parseInt(resources.node ?? "0", 10), 2 ** 32 - 1),
      };
    }
    case "clusterQueueSet":
      return { queue: kind.value.queue };
    case "clusterStateUpdated":
      return { state: mergeState(cluster.state ?? {}, kind.value.changes) };
    case "subsystemRegistered":
      return { subsystems: [...cluster.subsystems, kind.value.name].sort() };
    case "subsystemDeleted":
      return { subsystems: cluster.subsystems.filter((name) => name !== kind.value.name) };
    case "jobAccepted":
      return { acceptedJobs: cluster.acceptedJobs + 1n, lastAcceptTime: time };
    default:
      return {};
  }
}

/** A graph can be megabytes, so it stays out of the events that are tailed. */
function abridged(event: Event, whole: FederationEvent): Uint8Array | undefined {
  const encode = (kind: FederationEvent["kind"]): Uint8Array =>
    toBinary(EventSchema, { ...event, area: { case: "federation", value: { ...whole, kind } } });
  const { kind } = whole;
  if (kind.case === "clusterRegistered")
    return encode({ ...kind, value: { ...kind.value, graph: undefined } });
  if (kind.case === "subsystemRegistered") return encode({ ...kind, value: { ...kind.value, vertices: [] } });
  return undefined;
}

/** The registered clusters, and the cluster and alias of each Rainbow job. `position` is null unless it waits for a site. */
export const clustersProjection: Projection = {
  schema: `
    CREATE TABLE clusters (name TEXT PRIMARY KEY, cluster BLOB NOT NULL);
    CREATE TABLE routes (job INTEGER PRIMARY KEY, cluster TEXT NOT NULL, alias INTEGER NOT NULL, position INTEGER);
    CREATE INDEX routes_waiting ON routes (cluster, position) WHERE position IS NOT NULL;`,

  prepare(db) {
    const find = db.prepare<[string], Uint8Array>("SELECT cluster FROM clusters WHERE name = ?").pluck();
    const put = db.prepare("REPLACE INTO clusters VALUES (?, ?)");
    const remove = db.prepare("DELETE FROM clusters WHERE name = ?");
    const findJob = db.prepare<[string], Partial<Tags>>(
      "SELECT job, job_set AS jobSet, queue FROM jobs WHERE id = ?",
    );
    const route = db.prepare("REPLACE INTO routes VALUES (?, ?, ?, ?)");
    const end = db.prepare("UPDATE routes SET position = NULL WHERE job = ?");

    return ({ position, event }, tags) => {
      const { area, time } = event;
      if (area.case === "jobs" && area.value.kind.case === "jobEnded") end.run(tags.job);
      if (area.case !== "federation") return;
      const { cluster: name, kind } = area.value;
      tags.abridged = abridged(event, area.value);
      const stored = find.get(name);
      const cluster = stored ? fromBinary(ClusterSchema, stored) : create(ClusterSchema, { name });
      if (kind.case === "jobRouted" || kind.case === "jobAccepted")
        Object.assign(tags, findJob.get(kind.value.jobId));
      if (kind.case === "jobRouted")
        route.run(tags.job, name, kind.value.alias, cluster.kind === ClusterKind.SITE ? position : null);
      else if (kind.case === "clusterDeleted") remove.run(name);
      else put.run(name, toBinary(ClusterSchema, { ...cluster, ...changesBy(cluster, kind, time) }));
    };
  },
};
