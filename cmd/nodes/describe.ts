import { deviceText, WHOLE_NODE } from "../../domain/capacity/devices.js";
import { AMD_GPU, CPU, GPU, isInBytes, MEMORY } from "../../domain/capacity/resources.js";
import type { Device } from "../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import { amountIn } from "../../infra/client/wording/efficiency.js";
import {
  outageText,
  reasonOf,
  soleUserText,
  stateOf,
  taintTexts,
  troubleOf,
} from "../../infra/client/wording/nodes.js";
import { timeText } from "../../infra/support/time.js";
import { bytesText, enumText, pairsText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

function amountText(resource: string, quantity = "0"): string {
  const amount = amountIn(quantity);
  return isInBytes(resource) ? bytesText(amount) : String(amount);
}

/** Such as "2/8": what the node's runs hold, out of what it offers. */
function useText({ spec, allocated }: Node, resource: string): string {
  const offered = spec?.resources[resource];
  return offered ? `${amountText(resource, allocated[resource])}/${amountText(resource, offered)}` : "";
}

function deviceLine(node: Node, device: Device): string {
  const memory = device.memoryBytes > 0n ? bytesText(Number(device.memoryBytes)) : "";
  return [deviceText(device), device.model, memory, troubleOf(node, device) || "in service"]
    .filter(Boolean)
    .join(", ");
}

export function nodeTable(nodes: readonly Node[]): string[] {
  return table(nodes, {
    NAME: ({ spec }) => spec?.name ?? "",
    CLUSTER: (node) => node.cluster,
    STATE: stateOf,
    JOBS: (node) => node.jobIds.length,
    CPU: (node) => useText(node, CPU),
    MEMORY: (node) => useText(node, MEMORY),
    GPUS: (node) => useText(node, GPU) || useText(node, AMD_GPU),
    ENFORCEMENT: ({ spec }) => spec?.enforcement ?? "",
    LABELS: ({ spec }) => pairsText(spec?.labels ?? {}),
    REASON: reasonOf,
  });
}

export function nodeDetails(node: Node): string[] {
  const { spec } = node;
  if (!spec) return [];
  return details({
    Name: spec.name,
    Cluster: node.cluster,
    Host: spec.host,
    State: stateOf(node),
    Reason: node.reason,
    Unwell: spec.unwell || outageText(node.outages[WHOLE_NODE]),
    "Takes jobs of": soleUserText(spec),
    [`${enumText(NodeState[node.state]).replace(/^./, (first) => first.toUpperCase())} since`]: timeText(
      node.changeTime,
    ),
    Leaves: timeText(spec.leaveTime),
    Executor: spec.executor,
    Enforcement: spec.enforcement,
    Accelerator: spec.accelerator,
    Slice: spec.slice,
    Reservation: node.reservation,
    Resources: Object.keys(spec.resources).map((name) => `${name} ${useText(node, name)}`),
    GPUs: spec.devices.map((device) => deviceLine(node, device)),
    "GPU probe": spec.gpuProblem,
    Labels: pairsText(spec.labels),
    Taints: taintTexts(spec),
    Jobs: node.jobIds,
  });
}
