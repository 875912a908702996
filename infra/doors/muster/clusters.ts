import { randomUUID } from "node:crypto";
import { record } from "../../../domain/decision.js";
import { deleteSubsystem, registerSubsystem, requireCluster } from "../../../domain/federation/clusters.js";
import { invalid } from "../../../domain/refusal.js";
import { matchClusters } from "../../../domain/workflows/federation/matching.js";
import {
  type Credentials,
  registerCluster,
  renewCredentials,
  setClusterQueue,
} from "../../../domain/workflows/federation/registry.js";
import { ClusterService } from "../../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../../gen/muster/v1/federation_pb.js";
import { listClusters, readCluster } from "../../../projections/queries/clusters.js";
import type { Core } from "../../engine/core.js";
import { MAX_GRAPH_MEBIBYTES } from "../../formats/jgf.js";
import { parseJobspec } from "../../formats/jobspec.js";
import { graphIn, removeCluster, subsystemIn } from "../../operations/clusters.js";
import { callerOf, type Door, service } from "../../rpc/door.js";

/** UUIDs, as Rainbow's are. */
export function newCredentials(): Credentials {
  return { token: randomUUID(), secret: randomUUID() };
}

/** A door of its own, since a graph can be larger than other requests. */
export function clusterDoor(core: Core): Door {
  const { engine, query } = core;
  const clusters = service(
    ClusterService,
    {
      ...{ listClusters: "user", getCluster: "user", matchJobspec: "user" },
      ...{
        registerCluster: "admin",
        updateCluster: "admin",
        addClusterSubsystem: "admin",
        removeClusterSubsystem: "admin",
        renewClusterCredentials: "admin",
        deleteCluster: "admin",
      },
    },
    {
      listClusters: () => query((views) => ({ clusters: listClusters(views) })),
      getCluster: ({ name }) => query((views) => readCluster(views, name)),

      async matchJobspec(request) {
        const jobspec = parseJobspec(request.jobspec);
        return { clusters: await engine.read((state) => matchClusters(state, jobspec)) };
      },

      async registerCluster({ name, kind, graph: text, queue }, context) {
        const isSite = kind === ClusterKind.SITE;
        if (!isSite && kind !== ClusterKind.AGENTS) throw invalid("kind", "must be a site or agents");
        if (!isSite && text !== "") throw invalid("graph", "only a site has one");
        const [graph, credentials] = [isSite ? await graphIn(text, "graph") : undefined, newCredentials()];
        await engine.execute(callerOf(context), (state) =>
          registerCluster(state, { name, graph, queue, ...credentials }),
        );
        return { name, ...credentials };
      },

      async updateCluster({ name, queue }, context) {
        if (queue !== undefined)
          await engine.execute(callerOf(context), (state) => setClusterQueue(state, name, queue));
        return query((views) => readCluster(views, name));
      },

      async addClusterSubsystem({ name, subsystem, graph: text }, context) {
        const graph = await subsystemIn(text, "graph");
        await engine.execute(callerOf(context), ({ federation }) =>
          record(registerSubsystem(requireCluster(federation, name), subsystem, graph)),
        );
        return query((views) => readCluster(views, name));
      },

      async removeClusterSubsystem({ name, subsystem }, context) {
        await engine.execute(callerOf(context), ({ federation }) =>
          record(deleteSubsystem(requireCluster(federation, name), subsystem)),
        );
        return query((views) => readCluster(views, name));
      },

      async renewClusterCredentials({ name, token, secret }, context) {
        const made = newCredentials();
        const fresh = {
          token: token || !secret ? made.token : "",
          secret: secret || !token ? made.secret : "",
        };
        await engine.execute(callerOf(context), (state) => renewCredentials(state, name, fresh));
        return { name, ...fresh };
      },

      deleteCluster: async ({ name }, context) => ({
        failedJobs: await removeCluster(core, callerOf(context), (federation) =>
          requireCluster(federation, name),
        ),
      }),
    },
    { queries: ["listClusters", "getCluster", "matchJobspec"] },
  );
  return { services: [clusters], maxMessageBytes: MAX_GRAPH_MEBIBYTES * 2 ** 20 };
}
