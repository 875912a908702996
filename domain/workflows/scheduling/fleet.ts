import { HOSTNAME_LABEL } from "../../capacity/filters.js";
import { gpusBuiltIn } from "../../capacity/holding.js";
import { amountOf, formatResources, type Resources } from "../../capacity/resources.js";
import { type Node, nodeKey, watch } from "../../capacity/state.js";
import { classRule } from "../../jobs/classes.js";
import { arrayOf, type Jobs } from "../../jobs/state.js";
import { bisect } from "../../sorted.js";
import type { State } from "../state.js";
import { Berth, compareFit, kindOf, Size, SLOTS, type Tenant } from "./berth.js";
import { place } from "./placer.js";
import { limitMsOf, type Unit } from "./unit.js";
import { mayFit, most, NOTHING, type Vector } from "./vector.js";

/** The nodes that take any pod. It holds for as long as none joins, leaves or changes whom it takes. */
interface Roster {
  readonly byLabel: Map<string, Node[]>;
  /** The largest of each kind. */
  readonly kinds: Map<string, Vector>;
  readonly kindOf: Map<Node, string>;
  readonly couldFit: WeakMap<Unit, boolean>;
}

export function labelsOf({ name, spec }: Node): string[] {
  return Object.entries({ [HOSTNAME_LABEL]: name, ...spec.labels }).map(([key, value]) => `${key}=${value}`);
}

function tenantsOf(jobs: Jobs, node: Node, size: Size): Tenant[] {
  const tenants: Tenant[] = [];
  for (const { jobId, pod, requests } of node.allocations) {
    const job = jobs.byId.get(jobId);
    const demand = job?.shape.demands[pod];
    const startMs = job?.run?.pods[pod]?.startMs;
    if (!job?.run || !demand || startMs === undefined) continue;
    const { priorityClass, reservation } = job.shape;
    const graceMs = demand.graceSeconds * 1000;
    tenants.push({
      job,
      home: { queue: job.set.queue, account: job.account, array: pod === 0 ? arrayOf(job) : undefined },
      priorityClass,
      reserved: reservation !== "",
      rule: classRule(jobs.classes, priorityClass),
      held: requests,
      slots: size.slotsOf(demand),
      startMs,
      untilMs: Math.min(startMs + limitMsOf(demand), job.run.stopping ? job.run.stopMs + graceMs : Infinity),
      graceMs,
      expectedMs: job.run.expectedMs,
      leaving: job.run.stopping,
    });
  }
  return tenants;
}

/** The nodes, in the order of best fit. */
export class Fleet {
  berths: Berth[] = [];
  #byNode = new Map<Node, Berth>();
  readonly #sizes = new Map<string, Size>();
  /** By `Node.total`. A new roster mostly leaves a node's size as it was. */
  readonly #lastSizes = new WeakMap<Resources, { spec: Node["spec"]; size: Size }>();
  readonly #stale = new Set<Node>();
  #serials = 0;
  #rosterVersion = -1;
  #roster: Roster | undefined;
  /** No node has more free of any resource. It is worked out once a search has failed. */
  #largestFree: Vector | undefined;

  copy(): Fleet {
    const copy = new Fleet();
    copy.berths = this.berths.slice();
    copy.#byNode = new Map(this.#byNode);
    copy.#roster = this.roster;
    return copy;
  }

  /** Reads the nodes that have changed, and tells `changed` of each, with whether more might fit on it. */
  sync({ capacity, jobs }: State, changed: (node: Node, opened: boolean) => void): void {
    const isNewRoster = this.#rosterVersion !== capacity.roster;
    const stale = this.#stale;
    if (isNewRoster) {
      this.#rosterVersion = capacity.roster;
      this.#roster = undefined;
      for (const { node } of this.berths.filter(({ node }) => capacity.nodes.get(nodeKey(node)) !== node)) {
        this.#take(node);
        stale.delete(node);
        changed(node, false);
      }
      for (const node of capacity.nodes.values()) {
        if (this.#byNode.has(node)) continue;
        watch(node, stale);
        stale.add(node);
      }
    }
    // To move each of very many to its place would be quadratic.
    const sortsAnew = stale.size > 1 + this.berths.length / 4;
    for (const node of stale) {
      const old = this.#byNode.get(node);
      const size = old && !isNewRoster ? old.size : this.#sizeOf(node);
      const tenants = tenantsOf(jobs, node, size);
      const slots = tenants.reduce((left, tenant) => left - tenant.slots, amountOf(size.total, SLOTS));
      const free = new Map(node.free).set(SLOTS, slots);
      const berth = new Berth(node, old?.serial ?? this.#serials++, node.version, size, free, tenants);
      if (sortsAnew) this.#byNode.set(node, berth);
      else this.put(berth);
      changed(node, !old || node.openedAt > old.version);
    }
    stale.clear();
    if (!sortsAnew) return;
    this.berths = [...this.#byNode.values()].sort(compareFit);
    this.#largestFree = undefined;
  }

  #sizeOf({ total, spec }: Node): Size {
    const last = this.#lastSizes.get(total);
    if (last?.spec === spec) return last.size;
    const key = JSON.stringify([formatResources(total), spec.maxPods, String(gpusBuiltIn({ total, spec }))]);
    const size = this.#sizes.get(key) ?? new Size({ total, spec });
    this.#sizes.set(key, size);
    this.#lastSizes.set(total, { spec, size });
    return size;
  }

  #take(node: Node): void {
    const old = this.#byNode.get(node);
    if (old) this.berths.splice(bisect(this.berths, old, compareFit), 1);
    this.#byNode.delete(node);
    this.#largestFree = undefined;
  }

  put(berth: Berth): void {
    const { berths } = this;
    const old = this.#byNode.get(berth.node);
    const from = old ? bisect(berths, old, compareFit) : -1;
    const to = bisect(berths, berth, compareFit);
    // A node that is being filled mostly keeps its place.
    if (old && (to === from || to === from + 1)) berths[from] = berth;
    else {
      berths.splice(to, 0, berth);
      if (old) berths.splice(to < from ? from + 1 : from, 1);
    }
    this.#byNode.set(berth.node, berth);
    this.#largestFree = undefined;
  }

  at(node: Node): Berth | undefined {
    return this.#byNode.get(node);
  }

  get roster(): Roster {
    if (this.#roster) return this.#roster;
    const roster: Roster = {
      byLabel: new Map(),
      kinds: new Map(),
      kindOf: new Map(),
      couldFit: new WeakMap(),
    };
    for (const berth of this.berths) {
      const { agent, draining, spec } = berth.node;
      // After a failover every node is silent, and no job should be tried on each of them.
      if (!agent.heard || draining || spec.unschedulable || spec.unwell !== "") continue;
      const kind = kindOf(berth);
      roster.kindOf.set(berth.node, kind);
      roster.kinds.set(kind, most(roster.kinds.get(kind) ?? NOTHING, berth.size.vector));
      for (const label of labelsOf(berth.node))
        if (!roster.byLabel.get(label)?.push(berth.node)) roster.byLabel.set(label, [berth.node]);
    }
    this.#roster = roster;
    return roster;
  }

  /** The best fit for the unit in `room`, which is at most what is free. */
  find(unit: Unit, room: (berth: Berth) => Resources, nowMs: number): Berth[] | undefined {
    const { smallest } = unit;
    if (this.#largestFree && !mayFit(smallest, this.#largestFree)) return undefined;
    const berths = this.candidates(unit);
    // The fullest nodes come first, and most of those that are too full can be stepped over.
    const isTooFull = (berth: Berth): boolean =>
      smallest.gpus > 0
        ? berth.gpus < smallest.gpus
        : berth.size.vector.gpus === 0 && berth.cpu < smallest.cpu;
    const first = bisect(berths, undefined, (berth) => (isTooFull(berth) ? -1 : 1));
    const placed = place(
      unit,
      berths,
      (berth) => (mayFit(smallest, berth) ? room(berth) : undefined),
      nowMs,
      first,
    );
    if (!placed) this.#largestFree ??= this.berths.reduce<Vector>(most, NOTHING);
    return placed;
  }

  /** All that the unit might use, and perhaps more. */
  candidates({ label }: Unit): readonly Berth[] {
    if (label === "") return this.berths;
    const nodes = this.roster.byLabel.get(label) ?? [];
    if (nodes.length * 16 > this.berths.length) return this.berths;
    return nodes.flatMap((node) => this.#byNode.get(node) ?? []).sort(compareFit);
  }

  /** Whether the unit would fit if the present nodes were empty. */
  couldFit(unit: Unit, nowMs: number): boolean {
    const { kinds, couldFit } = this.roster;
    let answer = couldFit.get(unit);
    if (answer !== undefined) return answer;
    answer =
      [...kinds.values()].some((largest) => mayFit(unit.smallest, largest)) &&
      place(unit, this.candidates(unit), ({ size }) => size.total, nowMs) !== undefined;
    couldFit.set(unit, answer);
    return answer;
  }
}
