import type { Demand } from "../../capacity/filters.js";
import { accepts, place, type Room } from "../../capacity/placer.js";
import { amountOf, GPU } from "../../capacity/resources.js";
import type { Capacity, Node } from "../../capacity/state.js";
import type { Unit } from "./unit.js";

/** The nodes that may have free room for a demand: all that do, and some that did. */
interface Shortlist {
  /** In the order of preference, the best last. */
  nodes: Node[];
  openings: number;
}

/** Finds room without looking again at nodes that have not changed. */
export class Finder {
  #roster = -1;
  #nodes: Node[] = [];
  #shortlists = new WeakMap<Demand, Shortlist>();

  constructor(private readonly capacity: Capacity) {}

  /** Filling nodes in a fixed order, those with the fewest GPUs first, leaves whole machines for large jobs. */
  get nodes(): readonly Node[] {
    if (this.#roster === this.capacity.roster) return this.#nodes;
    this.#roster = this.capacity.roster;
    this.#shortlists = new WeakMap();
    this.#nodes = [...this.capacity.nodes.values()]
      .map((node) => ({ node, gpus: Number(amountOf(node.total, GPU)) }))
      .sort((a, b) => a.gpus - b.gpus)
      .map(({ node }) => node);
    return this.#nodes;
  }

  /** `room` is at most what is free. */
  find(unit: Unit, room: Room, nowMs: number): Node[] | undefined {
    const shortlists = [...new Set(unit.demands)].map((demand) => this.#shortlist(demand, nowMs));
    const [demand] = unit.demands;
    const [only = []] = shortlists;
    if (shortlists.some((nodes) => nodes.length === 0)) return undefined;
    if (demand && unit.demands.length === 1) {
      const node = only.findLast((each) => accepts(each, demand, room(each), nowMs));
      return node && [node];
    }
    return place(unit, shortlists.length === 1 ? only.toReversed() : this.nodes, room, nowMs);
  }

  /** Whether the unit would fit if the present nodes were empty. */
  couldEverFit(unit: Unit, nowMs: number): boolean {
    const [demand] = unit.demands;
    if (!demand || unit.demands.length > 1)
      return place(unit, this.nodes, ({ total }) => total, nowMs) !== undefined;
    return this.nodes.some((node) => accepts(node, demand, node.total, nowMs));
  }

  #shortlist(demand: Demand, nowMs: number): readonly Node[] {
    const { nodes } = this;
    const list = this.#shortlists.get(demand) ?? { nodes: [], openings: -1 };
    this.#shortlists.set(demand, list);
    if (list.openings !== this.capacity.openings) {
      let kept = list.nodes.length - 1;
      const stillListed = (node: Node): boolean => list.nodes[kept] === node && kept-- >= 0;
      list.nodes = nodes.filter((node) => stillListed(node) || node.openedAt > list.openings).reverse();
      list.openings = this.capacity.openings;
    }
    for (
      let best = list.nodes.at(-1);
      best && !accepts(best, demand, best.free, nowMs);
      best = list.nodes.at(-1)
    ) {
      list.nodes.pop();
    }
    return list.nodes;
  }
}
