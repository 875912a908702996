import type { Room } from "../../capacity/placer.js";
import { add, amountOf, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import type { Allocation, Node } from "../../capacity/state.js";
import { compareInClass, type Place } from "../../jobs/ready-heaps.js";
import type { ReadyHeap } from "../../jobs/state.js";
import { dominantShare } from "./shares.js";
import type { Unit } from "./unit.js";

/**
 * Room that is kept for a heap's next job, which will fit once the pods in `leaving` have gone.
 * Others may use the nodes meanwhile, but only what would be left over.
 */
export interface Claim {
  readonly heap: ReadyHeap;
  readonly unit: Unit;
  readonly needs: ReadonlyMap<Node, Resources>;
  readonly leaving: ReadonlySet<Allocation>;
  /** The pods in `leaving` have been asked to stop, as opposed to being waited for. */
  readonly evicts: boolean;
}

export function needsOf({ demands }: Pick<Unit, "demands">, nodes: readonly Node[]): Map<Node, Tally> {
  const needs = new Map<Node, Tally>();
  for (const [pod, node] of nodes.entries()) {
    const need = needs.get(node) ?? new Map();
    add(need, demands[pod]?.requests ?? new Map());
    needs.set(node, need);
  }
  return needs;
}

/**
 * Adds the room of the pods that are being stopped. Of those that are only waited for, it adds no more than the
 * claims lack, the smallest first: lending out the room of the others would make the claims wait for them too.
 */
function addLeaving(spare: Tally, { allocations, total }: Node, claims: readonly Claim[]): void {
  const awaited: Resources[] = [];
  for (const pod of allocations) {
    const own = claims.filter(({ leaving }) => leaving.has(pod));
    if (own.some(({ evicts }) => evicts)) add(spare, pod.requests);
    else if (own.length > 0) awaited.push(pod.requests);
  }
  for (const requests of awaited.sort((a, b) => dominantShare(a, total) - dominantShare(b, total)))
    if ([...requests.keys()].some((name) => amountOf(spare, name) < 0n)) add(spare, requests);
}

const NONE: readonly Claim[] = [];

export class Claims {
  readonly #byLane = new Map<ReadyHeap, Claim[]>();
  readonly #byNode = new Map<Node, Claim[]>();
  readonly #serials = new WeakMap<Claim, number>();
  #made = 0;

  all(): Claim[] {
    return [...this.#byLane.values()].flat();
  }

  of(heap: ReadyHeap): readonly Claim[] {
    return this.#byLane.get(heap) ?? NONE;
  }

  on(node: Node): readonly Claim[] {
    return this.#byNode.get(node) ?? NONE;
  }

  add(claim: Claim): void {
    this.#serials.set(claim, ++this.#made);
    this.#byLane.set(claim.heap, [...this.of(claim.heap), claim]);
    for (const node of claim.needs.keys()) this.#byNode.set(node, [...this.on(node), claim]);
  }

  drop(claim: Claim): void {
    const dropFrom = <Key>(index: Map<Key, Claim[]>, key: Key): void => {
      const rest = index.get(key)?.filter((other) => other !== claim) ?? [];
      if (rest.length === 0) index.delete(key);
      else index.set(key, rest);
    };
    dropFrom(this.#byLane, claim.heap);
    for (const node of claim.needs.keys()) dropFrom(this.#byNode, node);
  }

  /** What is free on each node and not kept by a claim that `binds`. */
  #room(binds: (claim: Claim, node: Node) => boolean): Room {
    return (node) => {
      const binding = this.#byNode.get(node)?.filter((claim) => binds(claim, node)) ?? NONE;
      if (binding.length === 0) return node.free;
      const spare = new Map(node.free);
      for (const { needs } of binding) subtract(spare, needs.get(node) ?? new Map());
      addLeaving(spare, node, binding);
      for (const [name, millis] of spare)
        if (millis > amountOf(node.free, name)) spare.set(name, amountOf(node.free, name));
      return spare;
    };
  }

  /** A claim binds all but its own heap, higher classes, and jobs that are ahead of it in its own queue. */
  roomFor(unit: Unit, job: Place, heap: ReadyHeap | undefined): Room {
    const own = heap ? this.of(heap) : NONE;
    return this.#room((claim, node) => {
      if (claim.heap === heap || claim.unit.rule.priority < unit.rule.priority) return false;
      if (claim.unit.rule.priority > unit.rule.priority) return true;
      const rivals = own.filter(({ needs }) => needs.has(node));
      if (rivals.length > 0) return rivals.every((each) => this.#outranks(claim, each));
      const [head] = claim.heap.jobs;
      return claim.unit.queue !== unit.queue || !head || compareInClass(head, job) < 0;
    });
  }

  /** Claims may overlap. Without an order among them, two could wait for each other for ever. */
  #outranks(claim: Claim, other: Claim): boolean {
    if (claim.evicts !== other.evicts) return claim.evicts;
    return (this.#serials.get(claim) ?? 0) < (this.#serials.get(other) ?? 0);
  }
}
