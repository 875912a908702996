import { type Demand, labelOf, rejectingFilter } from "./filters.js";
import { add, fitsIn, type Resources, subtract, type Tally } from "./resources.js";
import type { Node } from "./state.js";

/** Pods that are placed whole, in one cluster, or not at all. */
export interface Request {
  /** Equal demands are the same object. */
  readonly demands: readonly Demand[];
  /** At most one pod on each node. */
  readonly spread: boolean;
  /** A label that must have one value on all the nodes, or "". */
  readonly uniformityLabel: string;
}

export type Room = (node: Node) => Resources;

/** Packing unlike pods is NP-hard, so the search gives up after this many steps back. */
const MAX_BACKTRACKS = 2_000;

export function accepts(node: Node, demand: Demand, room: Resources, nowMs: number): boolean {
  return fitsIn(demand.requests, room) && rejectingFilter(node, demand, nowMs) === undefined;
}

/** A node for each pod, taking the earliest of `nodes` that will do. */
export function place(
  request: Request,
  nodes: readonly Node[],
  room: Room,
  nowMs: number,
): Node[] | undefined {
  const kinds = [...new Set(request.demands)];
  const groups = new Map<string, Node[]>();
  for (const node of nodes) {
    const value = request.uniformityLabel === "" ? "" : labelOf(node, request.uniformityLabel);
    if (value === undefined || !kinds.some((demand) => accepts(node, demand, room(node), nowMs))) continue;
    const key = `${node.cluster}/${value}`;
    if (!groups.get(key)?.push(node)) groups.set(key, [node]);
  }
  for (const group of groups.values()) {
    const placed = pack(request, group, room, nowMs);
    if (placed) return placed;
  }
  return undefined;
}

interface Bin {
  readonly node: Node;
  readonly left: Tally;
  pods: number;
}

interface Slot {
  readonly pod: number;
  readonly demand: Demand;
  readonly bins: readonly Bin[];
  /** The index in `bins` of the one in use; -1 for none. */
  choice: number;
}

/** The pods, with equal ones together and those with the fewest nodes to choose from first. */
function slotsFor({ demands }: Request, bins: readonly Bin[], nowMs: number): Slot[] {
  const kinds = new Map<Demand, Slot[]>();
  for (const [pod, demand] of demands.entries()) {
    const slots = kinds.get(demand) ?? [];
    const usable = slots[0]?.bins ?? bins.filter(({ node, left }) => accepts(node, demand, left, nowMs));
    slots.push({ pod, demand, bins: usable, choice: -1 });
    kinds.set(demand, slots);
  }
  return [...kinds.values()].sort((a, b) => (a[0]?.bins.length ?? 0) - (b[0]?.bins.length ?? 0)).flat();
}

/** Moves the slot to the next bin, from `first` on, that has room. */
function advance(slot: Slot, first: number, spread: boolean): boolean {
  const current = slot.bins[slot.choice];
  if (current) {
    add(current.left, slot.demand.requests);
    current.pods--;
  }
  for (slot.choice = Math.max(first, slot.choice + 1); slot.choice < slot.bins.length; slot.choice++) {
    const bin = slot.bins[slot.choice];
    if (!bin || (spread && bin.pods > 0) || !fitsIn(slot.demand.requests, bin.left)) continue;
    subtract(bin.left, slot.demand.requests);
    bin.pods++;
    return true;
  }
  slot.choice = -1;
  return false;
}

function pack(request: Request, nodes: readonly Node[], room: Room, nowMs: number): Node[] | undefined {
  const bins = nodes.map((node) => ({ node, left: new Map(room(node)), pods: 0 }));
  const slots = slotsFor(request, bins, nowMs);
  // First fit is exact for equal pods.
  let backtracks = slots[0]?.demand === slots.at(-1)?.demand ? 0 : MAX_BACKTRACKS;
  for (let index = 0, slot = slots[0]; slot; slot = slots[index]) {
    const previous = slots[index - 1];
    if (advance(slot, previous?.demand === slot.demand ? previous.choice : 0, request.spread)) index++;
    else if (index-- === 0 || backtracks-- === 0) return undefined;
  }
  return slots.sort((a, b) => a.pod - b.pod).flatMap((slot) => slot.bins[slot.choice]?.node ?? []);
}
