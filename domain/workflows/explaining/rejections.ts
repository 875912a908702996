import { create } from "@bufbuild/protobuf";
import { type NodeRejection, NodeRejectionSchema } from "../../../gen/muster/v1/explanation_pb.js";
import { ailmentOf, isOut } from "../../capacity/devices.js";
import {
  type Demand,
  type Filter,
  labelOf,
  rejectingFilter,
  untoleratedTaint,
} from "../../capacity/filters.js";
import { amountOf, formatAmount, type Resources } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import { quoted } from "../../refusal.js";
import { plural } from "../../text.js";
import type { Berth } from "../scheduling/berth.js";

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
      return "excluded, or outside its node affinity";
    case "taint": {
      const taint = untoleratedTaint(node, demand);
      return `with the taint ${taint?.key}=${taint?.value}:${taint?.effect}, which it does not tolerate`;
    }
    case "image":
      return node.spec.images
        ? "running only containers that name an image"
        : "unable to run an image: install Podman, Docker or Apptainer there, or start the agent with --ignore-images";
    case "files":
      return "unable to take its directory or script: that needs the process executor, newer than 0.1.0";
    case "silent":
      return "not being heard from";
    case "owner": {
      const others = node.spec.soleUser ? ` and of ${quoted(node.spec.soleUser)}` : "";
      return `taking only the jobs of admins${others}: start the agent as root, or with --run-as self to share its account`;
    }
    case "unwell":
      return `unwell: ${ailmentOf(node)}`;
    case "draining":
      return "draining";
    case "leaving":
      return "leaving before its time limit";
  }
}

/** A node's size leaves out its GPUs that are drained, faulty or set aside, so an amount alone would mislead. */
export function outageNote(nodes: readonly Node[], isAsked: (resource: string) => boolean): string {
  const out = nodes.flatMap((node) =>
    node.spec.devices.filter((device) => isAsked(device.resource) && isOut(node, device)),
  );
  return out.length > 0 ? `, with ${plural(out.length, "GPU")} out of service` : "";
}

interface Count {
  readonly filter: string;
  readonly text: string;
  readonly resource: string;
  readonly nodes: Node[];
  /** On the node with the largest offer: a share of memory differs from node to node. */
  asked: bigint;
  largest: bigint;
}

function rejectionOf(
  { node, size, free }: Berth,
  demand: Demand,
  label: string,
  nowMs: number,
): Omit<Count, "nodes"> | undefined {
  const filter = rejectingFilter(node, demand, nowMs);
  if (filter) return { filter, text: describe(filter, node, demand), resource: "", asked: 0n, largest: 0n };
  if (label !== "" && labelOf(node, label) === undefined) {
    return {
      filter: "uniformity",
      text: `without the gang's label ${label}`,
      resource: "",
      asked: 0n,
      largest: 0n,
    };
  }
  const short = (name: string, offered: Resources): Omit<Count, "nodes"> | undefined => {
    const lacks = [...size.needOf(demand)].filter(([each, millis]) => millis > amountOf(offered, each));
    // Who lacks accelerators as well as CPUs waits for the accelerators.
    const [resource, asked = 0n] = lacks.find(([each]) => each.includes("/")) ?? lacks[0] ?? [];
    return resource === undefined
      ? undefined
      : { filter: name, text: "", resource, asked, largest: amountOf(offered, resource) };
  };
  return short("size", size.total) ?? short("room", free);
}

function toMessage(count: Count): NodeRejection {
  const { filter, text, resource, asked: wanted, largest: millis } = count;
  const nodes = count.nodes.length;
  if (resource === "") return create(NodeRejectionSchema, { filter, nodes, message: text });
  const asked = formatAmount(resource, wanted);
  const largest = formatAmount(resource, millis > 0n ? millis : 0n);
  const lack =
    filter === "size"
      ? `with too little ${resource}: it asks for ${asked}, and the largest has ${largest}`
      : `with too little free ${resource}: it asks for ${asked}, and the most that is free is ${largest}`;
  const message = lack + outageNote(count.nodes, (each) => each === resource);
  return create(NodeRejectionSchema, { filter, nodes, message, resource, asked, largest });
}

/** Why nodes cannot take the pod now, the commonest reason first. */
export function rejectionsOf(
  berths: readonly Berth[],
  demand: Demand,
  label: string,
  nowMs: number,
): NodeRejection[] {
  const counts = new Map<string, Count>();
  for (const berth of berths) {
    const rejection = rejectionOf(berth, demand, label, nowMs);
    if (!rejection) continue;
    const key = `${rejection.filter} ${rejection.resource} ${rejection.text}`;
    const count = counts.get(key) ?? { ...rejection, nodes: [] };
    count.nodes.push(berth.node);
    if (rejection.largest > count.largest)
      [count.largest, count.asked] = [rejection.largest, rejection.asked];
    counts.set(key, count);
  }
  return [...counts.values()].map(toMessage).sort((a, b) => b.nodes - a.nodes);
}
