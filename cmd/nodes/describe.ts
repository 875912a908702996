import { deviceText, WHOLE_NODE } from "../../domain/capacity/devices.js";
import { parseQuantity } from "../../domain/capacity/quantity.js";
import { AMD_GPU, CPU, GPU, isInBytes, MEMORY } from "../../domain/capacity/resources.js";
import type { Device, Outage } from "../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeState } from "../../gen/muster/v1/node_service_pb.js";
import { timeText } from "../../infra/support/time.js";
import { bytesText, enumText, pairsText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

function amountText(resource: string, quantity = "0"): string {
  const amount = Number(parseQuantity(quantity)?.nanos ?? 0n) / 1e9;
  return isInBytes(resource) ? bytesText(amount) : String(amount);
}

/** Such as "2/8": what the node's runs hold, out of what it offers. */
function useText({ spec, allocated }: Node, resource: string): string {
  const offered = spec?.resources[resource];
  return offered ? `${amountText(resource, allocated[resource])}/${amountText(resource, offered)}` : "";
}

function outageText(outage: Outage | undefined): string {
  if (!outage?.untilTime) return outage?.reason ?? "";
  return `set aside until ${timeText(outage.untilTime)}: ${outage.reason}`;
}

function troubleOf({ outages }: Node, { id, fault }: Device): string {
  return [outageText(outages[id]), fault && `faulty: ${fault}`].filter(Boolean).join("; ");
}

function deviceLine(node: Node, device: Device): string {
  const memory = device.memoryBytes > 0n ? bytesText(Number(device.memoryBytes)) : "";
  return [deviceText(device), device.model, memory, troubleOf(node, device) || "in service"]
    .filter(Boolean)
    .join(", ");
}

function reasonOf(node: Node): string {
  const { spec, outages, reason } = node;
  const out = spec?.devices.filter((device) => troubleOf(node, device)).map(({ index }) => index) ?? [];
  const own = spec?.unwell || reason || outageText(outages[WHOLE_NODE]) || spec?.gpuProblem;
  return own || (out.length > 0 ? `out of service: GPU ${out.join(", ")}` : "");
}

function stateOf(node: Node): string {
  const state = enumText(NodeState[node.state]);
  if (node.state !== NodeState.READY) return state;
  if (node.spec?.unwell || node.outages[WHOLE_NODE]) return "unwell";
  if (node.draining) return node.jobIds.length > 0 ? "draining" : "drained";
  if (node.reservation) return "reserved";
  return node.spec?.unschedulable ? "unschedulable" : state;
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
    "Takes jobs of":
      spec.soleUser === undefined ? "" : ["admins", spec.soleUser].filter(Boolean).join(" and "),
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
    Taints: spec.taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`),
    Jobs: node.jobIds,
  });
}
