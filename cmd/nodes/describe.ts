import { parseQuantity } from "../../domain/capacity/quantity.js";
import { CPU, GPU, isInBytes, MEMORY } from "../../domain/capacity/resources.js";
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

function stateOf(node: Node): string {
  const state = enumText(NodeState[node.state]);
  if (node.state !== NodeState.READY) return state;
  if (node.spec?.unwell) return "unwell";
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
    GPUS: (node) => useText(node, GPU),
    ENFORCEMENT: ({ spec }) => spec?.enforcement ?? "",
    LABELS: ({ spec }) => pairsText(spec?.labels ?? {}),
    REASON: (node) => node.spec?.unwell || node.reason,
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
    Unwell: spec.unwell,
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
    Labels: pairsText(spec.labels),
    Taints: spec.taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`),
    Jobs: node.jobIds,
  });
}
