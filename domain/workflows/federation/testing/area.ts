import { create } from "@bufbuild/protobuf";
import { ResourceGraphSchema } from "../../../../gen/muster/v1/federation_pb.js";
import { record } from "../../../decision.js";
import {
  deleteSubsystem,
  registerSubsystem,
  requireCluster,
  updateState,
} from "../../../federation/clusters.js";
import { RANDOM } from "../../../federation/selection.js";
import { ask } from "../../../federation/testing/graphs.js";
import type { SimulatedArea } from "../../testing/area.js";
import { deleteCluster, registerCluster, renewCredentials } from "../registry.js";
import { acceptJobs, routeJob } from "../routing.js";

const NAMES = ["red", "blue", "local"];
const CREDENTIALS = { token: "token", secret: "secret" };
const TASK = { command: ["true"], directory: "", environment: {}, seconds: 0 };

function graph() {
  const vertices = [
    { id: "0", type: "cluster", size: 1n },
    { id: "1", type: "node", size: 1n, parent: 0 },
    { id: "2", type: "core", size: 3n, parent: 1 },
  ];
  return create(ResourceGraphSchema, { vertices });
}

export const federationArea: SimulatedArea = {
  name: "federation",

  command(state, context, random) {
    const name = random.pick(NAMES) as string;
    if (!state.federation.clusters.has(name)) {
      return registerCluster(state, { name, graph: name === "local" ? undefined : graph(), ...CREDENTIALS });
    }
    const cluster = requireCluster(state.federation, name);
    switch (random.int(12)) {
      case 0:
        return deleteCluster(cluster);
      case 1:
        return renewCredentials(state, name, CREDENTIALS);
      case 2:
        return record(updateState(cluster, { free: random.pick([null, 1, 2]) ?? null }));
      case 3:
        return record(
          random.chance(0.5)
            ? registerSubsystem(cluster, "io", {
                path: "nodes",
                vertices: [{ fields: { type: "shm" }, holders: ["1"] }],
              })
            : deleteSubsystem(cluster, "io"),
        );
      case 4:
      case 5:
        return acceptJobs(
          cluster,
          [1, 2, 3].map(() => state.federation.lastAlias - random.int(5)),
        );
      default: {
        const resources = [ask(1, "node", ask(1 + random.int(4), "core"))];
        const named = [...state.federation.clusters.keys()].filter(
          (each) => each === name || random.chance(0.5),
        );
        return routeJob(state, context, {
          ...{ name: "", selection: RANDOM, random: random.next(), payload: new Uint8Array() },
          clusters: named.map((each) => ({ name: each, token: CREDENTIALS.token })),
          jobspec: { name: "job", queue: "", resources, tasks: [TASK], parameters: new Map() },
        });
      }
    }
  },

  check({ federation: { clusters, routes }, jobs }) {
    const pulled = [...jobs.byId.values()].filter(({ shape }) => shape.pulled);
    const waiting = [...clusters.values()].reduce((sum, { site }) => sum + (site?.waiting.size ?? 0), 0);
    if (pulled.length !== routes.size || waiting !== routes.size) {
      throw new Error(
        `${pulled.length} pulled jobs have ${routes.size} routes, and ${waiting} wait at sites`,
      );
    }
    for (const { id, run } of pulled) {
      const route = routes.get(id);
      const offered = route && clusters.get(route.cluster)?.site?.waiting.get(route.alias);
      if (run || offered !== id) throw new Error(`job ${id} runs on a node, or no site is offered it`);
    }
  },

  finish({ federation }) {
    const [route] = federation.routes.values();
    return route && acceptJobs(requireCluster(federation, route.cluster), [route.alias]);
  },
};
