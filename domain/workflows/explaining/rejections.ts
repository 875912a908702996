import { create } from "@bufbuild/protobuf";
import { type NodeRejection, NodeRejectionSchema } from "../../../gen/muster/v1/explanation_pb.js";
import {
  type Demand,
  type Filter,
  labelOf,
  rejectingFilter,
  untoleratedTaint,
} from "../../capacity/filters.js";
import type { Room } from "../../capacity/placer.js";
import { amountOf, formatAmount, type Resources } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import { quoted } from "../../refusal.js";

function describe(filter: Filter, node: Node, demand: Demand): string {
  switch (filter) {
    case "cluster":
      return `not in cluster ${quoted(demand.cluster)}`;
    case "reservation":
      return demand.reservation
        ? `not in reservation ${quoted(demand.reservation)}`
        : "held by a reservation";
    case "selector": {
      const [key, value] = demand.selector.find(([name, wanted]) => labelOf(node, name) !== wanted) ?? [];
      return `without the label ${key}=${value}`;
    }
    case "affinity":
      return "outside its node affinity";
    case "taint": {
      const taint = untoleratedTaint(node, demand);
      return `with the taint ${taint?.key}=${taint?.value}:${taint?.effect}, which it does not tolerate`;
    }
    case "image":
      return node.spec.images
        ? "running only containers that name an image"
        : "unable to run an image: start the agent with --ignore-images, or name no image";
    case "silent":
      return "not being heard from";
    case "owner": {
      const others = node.spec.soleUser ? ` and of ${quoted(node.spec.soleUser)}` : "";
      return `taking only the jobs of admins${others}: start the agent as root, or with --run-as self to share its account`;
    }
    case "unwell":
      return `unwell: ${node.spec.unwell}`;
    case "draining":
      return "draining";
    case "leaving":
      return "leaving before its time limit";
  }
}

interface Count {
  readonly filter: string;
  readonly text: string;
  readonly resource: string;
  nodes: number;
  largest: bigint;
}

function rejectionOf(
  node: Node,
  demand: Demand,
  label: string,
  room: Room,
  nowMs: number,
): Omit<Count, "nodes"> | undefined {
  const filter = rejectingFilter(node, demand, nowMs);
  if (filter) return { filter, text: describe(filter, node, demand), resource: "", largest: 0n };
  if (label !== "" && labelOf(node, label) === undefined) {
    return { filter: "uniformity", text: `without the gang's label ${label}`, resource: "", largest: 0n };
  }
  const short = (name: string, offered: Resources): Omit<Count, "nodes"> | undefined => {
    const [resource] = [...demand.requests].find(([each, millis]) => millis > amountOf(offered, each)) ?? [];
    return resource === undefined
      ? undefined
      : { filter: name, text: "", resource, largest: amountOf(offered, resource) };
  };
  return short("size", node.total) ?? short("room", room(node));
}

function toMessage({ filter, text, resource, nodes, largest: millis }: Count, demand: Demand): NodeRejection {
  if (resource === "") return create(NodeRejectionSchema, { filter, nodes, message: text });
  const asked = formatAmount(resource, amountOf(demand.requests, resource));
  const largest = formatAmount(resource, millis > 0n ? millis : 0n);
  const message =
    filter === "size"
      ? `with too little ${resource}: it asks for ${asked}, and the largest has ${largest}`
      : `with too little free ${resource}: it asks for ${asked}, and the most that is free is ${largest}`;
  return create(NodeRejectionSchema, { filter, nodes, message, resource, asked, largest });
}

/** Why nodes cannot take the pod now, the commonest reason first. */
export function rejectionsOf(
  nodes: readonly Node[],
  demand: Demand,
  label: string,
  room: Room,
  nowMs: number,
): NodeRejection[] {
  const counts = new Map<string, Count>();
  for (const node of nodes) {
    const rejection = rejectionOf(node, demand, label, room, nowMs);
    if (!rejection) continue;
    const key = `${rejection.filter} ${rejection.resource} ${rejection.text}`;
    const count = counts.get(key) ?? { ...rejection, nodes: 0 };
    count.nodes++;
    if (rejection.largest > count.largest) count.largest = rejection.largest;
    counts.set(key, count);
  }
  return [...counts.values()].sort((a, b) => b.nodes - a.nodes).map((count) => toMessage(count, demand));
}
