import { deviceText } from "../../../domain/capacity/devices.js";
import { nodeKey } from "../../../domain/capacity/state.js";
import type { CapacityEvent, NodeName } from "../../../gen/muster/v1/capacity_pb.js";

const MAX_NODES_NAMED = 4;

export function someNodes(all: readonly NodeName[]): string {
  const nodes = [...new Set(all.map(nodeKey))];
  const more = nodes.length > MAX_NODES_NAMED ? ` and ${nodes.length - MAX_NODES_NAMED} more` : "";
  return nodes.slice(0, MAX_NODES_NAMED).join(", ") + more;
}

const named = (node: NodeName | undefined): string => `node ${node ? nodeKey(node) : ""}`;

export function summarizeCapacity({ kind }: CapacityEvent): string {
  switch (kind.case) {
    case "nodeReported": {
      const { cluster, node } = kind.value;
      const resources = Object.entries(node?.resources ?? {}).map(([name, amount]) => `${name}=${amount}`);
      const faults = node?.devices.flatMap((each) =>
        each.fault ? `; ${deviceText(each)} is faulty: ${each.fault}` : [],
      );
      return `node ${cluster}/${node?.name} offers ${resources.join(", ")}${faults?.join("") ?? ""}`;
    }
    case "nodeRemoved":
      return `${named(kind.value.node)} ${kind.value.lost ? "was lost" : "left"}: ${kind.value.reason}`;
    case "nodeDrainSet": {
      const { node, draining, reason } = kind.value;
      return `${named(node)} ${draining ? "is draining" : "takes jobs again"}${reason && `: ${reason}`}`;
    }
    case "outageSet": {
      const { node, device, outage } = kind.value;
      const what = outage ? `is out of service: ${outage.reason}` : "is in service again";
      return `${device && `GPU ${device} of `}${named(node)} ${what}`;
    }
    case "agentsHeard":
      return kind.value.changes
        .map(({ agentId, heard }) => `agent ${agentId} is ${heard ? "heard" : "silent"}`)
        .join(", ");
    case undefined:
      return "";
  }
}
