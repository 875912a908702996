import { type Demand, labelOf, rejectingFilter } from "../../capacity/filters.js";
import { add, amountOf, fitsIn, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Berth } from "./berth.js";
import type { Unit } from "./unit.js";

/** Undefined for a node that is out of the question. */
export type Room = (berth: Berth) => Resources | undefined;

/** Packing unlike pods is NP-hard, so the search gives up after this many steps back. */
const MAX_BACKTRACKS = 2_000;

/** How many times `need` fits in the room. */
export function timesIn(need: Resources, room: Resources): number {
  let times = Infinity;
  for (const [name, millis] of need) {
    const offered = amountOf(room, name);
    if (offered < millis) return 0;
    times = Math.min(times, Number(offered / millis));
  }
  return times;
}

/** How many such pods the node takes. */
export function podsOn(berth: Berth, demand: Demand, room: Resources, nowMs: number): number {
  return rejectingFilter(berth.node, demand, nowMs) ? 0 : timesIn(berth.size.needOf(demand), room);
}

/** A unit stays within nodes that have one answer. Undefined for a node that it cannot use. */
export function domainOf({ uniformityLabel }: Unit, node: Node): string | undefined {
  if (uniformityLabel === "") return node.cluster;
  const value = labelOf(node, uniformityLabel);
  return value === undefined ? undefined : `${node.cluster}/${value}`;
}

/** A node for each pod, taking the earliest of `berths` that will do, from `first` on. */
export function place(
  unit: Unit,
  berths: readonly Berth[],
  room: Room,
  nowMs: number,
  first = 0,
): Berth[] | undefined {
  const { demands, kinds, spread } = unit;
  const only = kinds.length === 1 ? kinds[0] : undefined;
  const domains = new Map<string, Berth[]>();
  for (let index = first; index < berths.length; index++) {
    const berth = berths[index] as Berth;
    const offered = room(berth);
    const key = offered && domainOf(unit, berth.node);
    if (!offered || key === undefined) continue;
    const pods = only
      ? podsOn(berth, only, offered, nowMs)
      : Number(kinds.some((demand) => podsOn(berth, demand, offered, nowMs) > 0));
    if (pods === 0) continue;
    const found = domains.get(key) ?? [];
    domains.set(key, found);
    if (!only) found.push(berth);
    // First fit is exact for equal pods.
    else
      for (let left = spread ? 1 : pods; left > 0; left--)
        if (found.push(berth) === demands.length) return found;
  }
  for (const found of only ? [] : domains.values()) {
    const placed = pack(unit, found, room, nowMs);
    if (placed) return placed;
  }
  return undefined;
}

/** What the placed pods need of each node. */
export function needsOf({ demands }: Unit, placed: readonly Berth[]): Map<Berth, Tally> {
  const needs = new Map<Berth, Tally>();
  for (const [pod, berth] of placed.entries()) {
    const need = needs.get(berth) ?? new Map();
    add(need, berth.size.needOf(demands[pod] as Demand));
    needs.set(berth, need);
  }
  return needs;
}

interface Bin {
  readonly berth: Berth;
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
function slotsFor({ demands }: Unit, bins: readonly Bin[], nowMs: number): Slot[] {
  const kinds = new Map<Demand, Slot[]>();
  for (const [pod, demand] of demands.entries()) {
    const slots = kinds.get(demand) ?? [];
    const usable = slots[0]?.bins ?? bins.filter(({ berth, left }) => podsOn(berth, demand, left, nowMs) > 0);
    slots.push({ pod, demand, bins: usable, choice: -1 });
    kinds.set(demand, slots);
  }
  return [...kinds.values()].sort((a, b) => (a[0]?.bins.length ?? 0) - (b[0]?.bins.length ?? 0)).flat();
}

/** Moves the slot to the next bin, from `first` on, that has room. */
function advance(slot: Slot, first: number, spread: boolean): boolean {
  const current = slot.bins[slot.choice];
  if (current) {
    add(current.left, current.berth.size.needOf(slot.demand));
    current.pods--;
  }
  for (slot.choice = Math.max(first, slot.choice + 1); slot.choice < slot.bins.length; slot.choice++) {
    const bin = slot.bins[slot.choice];
    const need = bin?.berth.size.needOf(slot.demand);
    if (!bin || !need || (spread && bin.pods > 0) || !fitsIn(need, bin.left)) continue;
    subtract(bin.left, need);
    bin.pods++;
    return true;
  }
  slot.choice = -1;
  return false;
}

function pack(unit: Unit, berths: readonly Berth[], room: Room, nowMs: number): Berth[] | undefined {
  const bins = berths.map((berth) => ({ berth, left: new Map(room(berth) ?? []), pods: 0 }));
  const slots = slotsFor(unit, bins, nowMs);
  let backtracks = MAX_BACKTRACKS;
  for (let index = 0, slot = slots[0]; slot; slot = slots[index]) {
    const previous = slots[index - 1];
    if (advance(slot, previous?.demand === slot.demand ? previous.choice : 0, unit.spread)) index++;
    else if (index-- === 0 || backtracks-- === 0) return undefined;
  }
  return slots.sort((a, b) => a.pod - b.pod).flatMap((slot) => slot.bins[slot.choice]?.berth ?? []);
}
