import { create } from "@bufbuild/protobuf";
import {
  type Explanation,
  ExplanationSchema,
  HoldKind,
  type NodeRejection,
} from "../../../gen/muster/v1/explanation_pb.js";
import { place, type Room } from "../../capacity/placer.js";
import { formatAmount } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Place } from "../../jobs/ready-heaps.js";
import type { QueueState, ReadyHeap } from "../../jobs/state.js";
import { quoted } from "../../refusal.js";
import { plural } from "../../text.js";
import type { Claim } from "../scheduling/claims.js";
import { memoryOf } from "../scheduling/memory.js";
import { costOf, dominantShare, limitOn } from "../scheduling/shares.js";
import type { Unit } from "../scheduling/unit.js";
import type { State } from "../state.js";
import { rejectionsOf } from "./rejections.js";

export interface Hold {
  readonly kind: HoldKind;
  readonly message: string;
}

/** A job that waits, or one that would. */
export interface Candidate {
  readonly unit: Unit;
  readonly place: Place;
  readonly heap: ReadyHeap | undefined;
  /** Those that are the job's own, such as its dependencies. */
  readonly holds: readonly Hold[];
}

const percent = (fraction: number): string => `${Number((fraction * 100).toFixed(1))}%`;
const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);

function queueHolds({ capacity }: State, unit: Unit): Hold[] {
  const name = `queue ${quoted(unit.queue.config.name)}`;
  const holds: Hold[] = unit.queue.config.cordoned
    ? [{ kind: HoldKind.CORDON, message: `${name} is cordoned` }]
    : [];
  const limit = capacity.nodes.size > 0 ? limitOn(unit, capacity.total) : undefined;
  if (!limit) return holds;
  const { resource, fraction, allowed, held, priorityClass } = limit;
  const amount = (millis: bigint | undefined): string => formatAmount(resource, millis ?? 0n);
  const scope = priorityClass && ` in priority class ${priorityClass}`;
  const message =
    `${name} is limited to ${percent(fraction)} of all ${resource}${scope}, which is ${amount(allowed)}; ` +
    `it holds ${amount(held)}, and the job asks for ${amount(unit.total.get(resource))}`;
  return [...holds, { kind: HoldKind.QUEUE_LIMIT, message }];
}

function noNodeMessage(
  { federation }: State,
  nodes: readonly Node[],
  unit: Unit,
  rejections: readonly NodeRejection[],
): string {
  const cluster = unit.demands[0]?.cluster ?? "";
  if (federation.clusters.get(cluster)?.site)
    return `cluster ${quoted(cluster)} is a site, which takes only jobs that are submitted through Rainbow's API`;
  if (nodes.length === 0) return "there are no nodes; start an agent";
  const lasting = rejections.filter(({ filter }) => filter !== "room");
  const suitable = nodes.length - sum(lasting.map((each) => each.nodes));
  if (suitable === 0)
    return `no node can take it (${lasting.map((each) => `${plural(each.nodes, "node")} ${each.message}`).join("; ")})`;
  const rules = [
    unit.spread && "one on each node",
    unit.uniformityLabel && `with one value of ${unit.uniformityLabel}`,
  ];
  const how = ["in one cluster", ...rules.filter(Boolean)].join(", ");
  const asked = [...unit.total].map(([name, millis]) => `${formatAmount(name, millis)} ${name}`).join(", ");
  return (
    `its ${unit.demands.length} pods would not fit together (${how}) even on ${plural(suitable, "empty node")}` +
    (asked && `; in all they ask for ${asked}`)
  );
}

function shareHolds({ jobs, capacity }: State, queue: QueueState, { share, fairShare }: Explanation): Hold[] {
  const cost = (each: QueueState): number => costOf(each, each.held, capacity.total);
  const ahead = [...jobs.queues.values()].filter(
    (each) => each.heaps.size > 0 && !each.config.cordoned && cost(each) < cost(queue),
  );
  if (ahead.length === 0) return [];
  const names = ahead.slice(0, 3).map(({ config }) => quoted(config.name));
  const message =
    `its queue holds ${percent(share)} against a fair share of ${percent(fairShare)}, so ` +
    `${plural(ahead.length, "waiting queue")} (${names.join(", ")}) will get room first`;
  return [{ kind: HoldKind.FAIR_SHARE, message }];
}

function fairShareOf({ jobs }: State, queue: QueueState): number {
  const weight = ({ config }: QueueState): number => 1 / config.priorityFactor;
  const others = [...jobs.queues.values()].filter(
    (each) => each.config.name !== queue.config.name && each.sets.size > 0,
  );
  return weight(queue) / (weight(queue) + sum(others.map(weight)));
}

function noRoomMessage(unit: Unit, own: readonly Claim[], rejections: readonly NodeRejection[]): string {
  const [claim] = own;
  if (claim) {
    const left = sum(
      [...claim.needs.keys()].map(
        (node) => [...node.allocations].filter((pod) => claim.leaving.has(pod)).length,
      ),
    );
    const until = claim.evicts
      ? `${plural(left, "pod")} that are being stopped have exited`
      : `enough of the pods that were there first have ended (${left} left)`;
    return `room is kept for it on ${plural(claim.needs.size, "node")}, until ${until}`;
  }
  if (unit.demands.length > 1) return `there is no room for all its ${unit.demands.length} pods at once`;
  const full = rejections.find(({ filter }) => filter === "room");
  return `no node has room for it now${full ? `: it asks for ${full.asked} ${full.resource}, and the most that is free is ${full.largest}` : ""}`;
}

/** Says what holds the candidate back, or where it would start. `less` takes from a node's room. */
export function assess(
  state: State,
  { unit, place: order, heap, holds: own }: Candidate,
  nowMs: number,
  less: (room: Room) => Room = (room) => room,
): { explanation: Explanation; nodes: Node[] | undefined } {
  const { finder, claims } = memoryOf(state);
  const { nodes } = finder;
  const free = less((node) => node.free);
  const [rejections = []] = [...new Set(unit.demands)]
    .map((demand) => rejectionsOf(nodes, demand, unit.uniformityLabel, free, nowMs))
    .sort((a, b) => sum(b.map((each) => each.nodes)) - sum(a.map((each) => each.nodes)));
  const share = dominantShare(unit.queue.held, state.capacity.total);
  const explanation = create(ExplanationSchema, {
    rejections,
    share,
    fairShare: fairShareOf(state, unit.queue),
    nodeCount: nodes.length,
  });

  const holds = [...own, ...queueHolds(state, unit)];
  const placed = place(unit, nodes, less(claims.roomFor(unit, order, heap)), nowMs);
  if (!placed && !finder.couldEverFit(unit, nowMs)) {
    holds.unshift({ kind: HoldKind.NO_NODE, message: noNodeMessage(state, nodes, unit, rejections) });
  } else if (!placed && place(unit, nodes, free, nowMs)) {
    holds.push({
      kind: HoldKind.ROOM_CLAIMED,
      message: "the room that is free is kept for a larger job that came first",
    });
  } else if (!placed) {
    holds.push({
      kind: HoldKind.NO_ROOM,
      message: noRoomMessage(unit, heap ? claims.of(heap) : [], rejections),
    });
    holds.push(...shareHolds(state, unit.queue, explanation));
  }
  explanation.holds = create(ExplanationSchema, { holds }).holds;
  return { explanation, nodes: holds.length === 0 ? placed : undefined };
}
