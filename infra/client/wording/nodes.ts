// How the command line and the console speak of nodes.
import { WHOLE_NODE } from "../../../domain/capacity/devices.js";
import type { Device, NodeSpec, Outage } from "../../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeState } from "../../../gen/muster/v1/node_service_pb.js";
import { timeText } from "../../support/time.js";
import { enumText } from "../../support/words.js";

/** Reads CLUSTER/NAME. The cluster is empty if the text has no slash. */
export function nodeNamed(text: string): { cluster: string; name: string } {
  const slash = text.indexOf("/");
  return { cluster: text.slice(0, Math.max(slash, 0)), name: text.slice(slash + 1) };
}

export function outageText(outage: Outage | undefined): string {
  if (!outage?.untilTime) return outage?.reason ?? "";
  return `set aside until ${timeText(outage.untilTime)}: ${outage.reason}`;
}

export function troubleOf({ outages }: Node, { id, fault }: Device): string {
  return [outageText(outages[id]), fault && `faulty: ${fault}`].filter(Boolean).join("; ");
}

export function reasonOf(node: Node): string {
  const { spec, outages, reason } = node;
  const out = spec?.devices.filter((device) => troubleOf(node, device)).map(({ index }) => index) ?? [];
  const own = spec?.unwell || reason || outageText(outages[WHOLE_NODE]) || spec?.gpuProblem;
  return own || (out.length > 0 ? `out of service: GPU ${out.join(", ")}` : "");
}

export function stateOf(node: Node): string {
  const state = enumText(NodeState[node.state]);
  if (node.state !== NodeState.READY) return state;
  if (node.spec?.unwell || node.outages[WHOLE_NODE]) return "unwell";
  if (node.draining) return node.jobIds.length > 0 ? "draining" : "drained";
  if (node.reservation) return "reserved";
  return node.spec?.unschedulable ? "unschedulable" : state;
}

/** A node that has left is no trouble: its agent took it away. */
export function isTroubled(node: Node): boolean {
  if (node.state === NodeState.LEFT) return false;
  return !["ready", "reserved"].includes(stateOf(node)) || reasonOf(node) !== "";
}

export function soleUserText({ soleUser }: NodeSpec): string {
  return soleUser === undefined ? "" : ["admins", soleUser].filter(Boolean).join(" and ");
}

export function taintTexts({ taints }: NodeSpec): string[] {
  return taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`);
}
