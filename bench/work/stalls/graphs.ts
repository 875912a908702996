import { graphOf, jobspecOf, some, subsystemOf } from "../../../domain/federation/testing/graphs.js";
import { ClusterService } from "../../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../../gen/muster/v1/federation_pb.js";
import { DispatcherService } from "../../../gen/tf_data/dispatcher_pb.js";
import { graph, slices } from "../../../infra/formats/tf-graph/testing/graphs.js";
import { encode, Grpc, pathOf } from "../../harness/grpc.js";
import type { Scenario } from "./probe.js";

const { registerCluster, addClusterSubsystem, matchJobspec } = ClusterService.method;

/** The largest resource graph, and the largest dataset. */
export const largeGraphs: Scenario = async (probe, share, tag) => {
  const [name, nodes] = [`site-${tag}`, 3_000 * share];
  const text = graphOf(some(1, "rack", some(nodes, "node", some(2, "socket", some(32, "core")))));
  await probe.command("Registering a resource graph of 60 MiB", registerCluster, {
    name,
    kind: ClusterKind.SITE,
    graph: text,
  });
  const holders = Array.from({ length: nodes }, (_, index) => String(2 + 67 * index));
  await probe.command("Attaching a subsystem to each of its nodes", addClusterSubsystem, {
    name,
    subsystem: "io",
    graph: subsystemOf({ type: "disk" }, ...holders),
  });
  await probe.command("Its first match", matchJobspec, { jobspec: jobspecOf(nodes, 64) });

  const method = DispatcherService.method.getOrRegisterDataset;
  const data = graph(slices("out", Buffer.alloc(255 * 2 ** 20 * share, tag)));
  const bytes = encode(method.input, { dataset: { graph: data } });
  const grpc = new Grpc(probe.tfDataUrl);
  await probe
    .measure("Registering a dataset of 255 MiB", () => grpc.send(pathOf(method), bytes))
    .finally(() => grpc.close());
};
