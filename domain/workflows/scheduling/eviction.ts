import { place } from "../../capacity/placer.js";
import { add, amountOf, fitsIn, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import type { Allocation, Node } from "../../capacity/state.js";
import { classRule } from "../../jobs/classes.js";
import { type Job, membersOf, type QueueState } from "../../jobs/state.js";
import type { State } from "../state.js";
import { type Claim, type Claims, needsOf } from "./claims.js";
import { costOf, dominantShare, turnOf } from "./shares.js";
import type { Unit } from "./unit.js";

export interface Eviction {
  /** Some may be stopping already, in which case the unit only has to wait. */
  readonly victims: ReadonlySet<Job>;
  readonly needs: ReadonlyMap<Node, Resources>;
  readonly leaving: ReadonlySet<Allocation>;
}

/** Differences in cost below this are rounding. */
const EPSILON = 1e-9;

/** What a queue will hold once its stops are confirmed and its evictions have paid off. */
export function prospectOf(queue: QueueState, claims: readonly Claim[]): Tally {
  const held = new Map(queue.held);
  subtract(held, queue.stopping);
  for (const { unit, evicts } of claims) if (evicts && unit.queue === queue) add(held, unit.total);
  return held;
}

/**
 * Plans evictions for one unit. A job may be evicted if its class is lower, or if its class is preemptible
 * and its queue's cost is above what the unit's queue would have after placing it. The second rule only
 * ever lowers the larger of two costs, so two queues never evict each other in turn.
 */
class Planner {
  readonly #held: Resources;
  readonly #cost: number;

  constructor(
    private readonly state: State,
    private readonly claims: Claims,
    private readonly unit: Unit,
  ) {
    const held = prospectOf(unit.queue, claims.all());
    this.#held = new Map(held);
    add(held, unit.total);
    this.#cost = costOf(unit.queue, held, state.capacity.total);
  }

  mayEvict(queue: QueueState, priorityClass: string, held: Resources): boolean {
    const { priority, preemptible } = classRule(this.state.jobs.classes, priorityClass);
    if (priority !== this.unit.rule.priority) return priority < this.unit.rule.priority;
    return (
      preemptible &&
      queue !== this.unit.queue &&
      costOf(queue, held, this.state.capacity.total) > this.#cost + EPSILON
    );
  }

  /** Whether the job would get the room back at once, by the order in which queues take turns. */
  #deservesRoom({ shape, set: { queue } }: Job, held: Resources): boolean {
    if (classRule(this.state.jobs.classes, shape.priorityClass).priority < this.unit.rule.priority)
      return false;
    const { total } = this.state.capacity;
    const [size, wanted] = [dominantShare(shape.total, total), dominantShare(this.unit.total, total)];
    const grain = Math.min(size, wanted);
    const without = new Map(held);
    subtract(without, shape.total);
    const turn = turnOf(this.unit.queue, this.#held, total, grain);
    // A queue's only job still gives way to a smaller one from a queue that holds nothing.
    return (turn > 0 || size <= wanted) && turnOf(queue, without, total, grain) <= turn + EPSILON;
  }

  hasAnyVictim(): boolean {
    for (const queue of this.state.jobs.queues.values()) {
      for (const name of queue.heldByClass.keys()) if (this.mayEvict(queue, name, queue.held)) return true;
    }
    return false;
  }

  plan(nodes: readonly Node[], nowMs: number): Eviction | undefined {
    const rooms = new Map(nodes.map((node) => [node, this.#clear(node, undefined, new Set())]));
    const room = (node: Node): Resources => rooms.get(node) ?? node.free;
    // Room that is being vacated already costs nothing.
    const placed =
      place(this.unit, nodes, (node) => this.#roomSoon(node, new Set()), nowMs) ??
      place(this.unit, nodes, room, nowMs);
    if (!placed) return undefined;
    const needs = needsOf(this.unit, placed);
    const victims = new Set<Job>();
    for (const [node, need] of needs) if (!fitsIn(need, this.#clear(node, need, victims))) return undefined;
    const leaving = [...needs.keys()].flatMap((node) =>
      [...node.allocations].filter((pod) => this.#isLeaving(pod, victims)),
    );
    return { victims, needs, leaving: new Set(leaving) };
  }

  #isLeaving({ jobId }: Allocation, victims: ReadonlySet<Job>): boolean {
    const job = this.state.jobs.byId.get(jobId);
    return job !== undefined && (job.run?.stopping === true || job.fate !== undefined || victims.has(job));
  }

  #roomSoon(node: Node, victims: ReadonlySet<Job>): Tally {
    const room = new Map(node.free);
    for (const pod of node.allocations) if (this.#isLeaving(pod, victims)) add(room, pod.requests);
    for (const { needs, evicts, unit } of this.claims.on(node)) {
      if (evicts && unit.rule.priority >= this.unit.rule.priority)
        subtract(room, needs.get(node) ?? new Map());
    }
    return room;
  }

  /** Adds victims until `need` fits or, with no need given, all that may be evicted. Returns the room then. */
  #clear(node: Node, need: Resources | undefined, victims: Set<Job>): Tally {
    let room = this.#roomSoon(node, victims);
    for (const [job, pod] of this.#cheapestFirst(node)) {
      const helps =
        !need || [...pod.requests.keys()].some((name) => amountOf(room, name) < amountOf(need, name));
      if (!helps || this.#isLeaving(pod, victims)) continue;
      const { queue } = job.set;
      const held = prospectOf(queue, []);
      for (const { set, shape } of victims) if (set.queue === queue) subtract(held, shape.total);
      if (!this.mayEvict(queue, job.shape.priorityClass, held) || this.#deservesRoom(job, held)) continue;
      for (const member of membersOf(job)) victims.add(member);
      room = this.#roomSoon(node, victims);
    }
    return room;
  }

  /** The lowest class, from the queue that is furthest over its share, the smallest gang, the newest. */
  #cheapestFirst(node: Node): [Job, Allocation][] {
    const { jobs, capacity } = this.state;
    const rank = ({ shape }: Job): number => classRule(jobs.classes, shape.priorityClass).priority;
    const cost = ({ set: { queue } }: Job): number => costOf(queue, queue.held, capacity.total);
    const size = ({ run }: Job): number => run?.worldSize ?? 0;
    return [...node.allocations]
      .flatMap((pod): [Job, Allocation][] => {
        const job = jobs.byId.get(pod.jobId);
        return job && this.mayEvict(job.set.queue, job.shape.priorityClass, job.set.queue.held)
          ? [[job, pod]]
          : [];
      })
      .sort(
        ([a], [b]) => rank(a) - rank(b) || cost(b) - cost(a) || size(a) - size(b) || b.sequence - a.sequence,
      );
  }
}

/** False if there is no point in planning. */
export function mightEvict(state: State, claims: Claims, unit: Unit): boolean {
  return unit.shape.reservation === "" && new Planner(state, claims, unit).hasAnyVictim();
}

export function planEviction(
  state: State,
  claims: Claims,
  unit: Unit,
  nodes: readonly Node[],
  nowMs: number,
): Eviction | undefined {
  const planner = new Planner(state, claims, unit);
  const keepsRoom = ({ evicts, unit: other }: Claim): boolean =>
    !evicts && other.rule.priority >= unit.rule.priority;
  const others = nodes.filter((node) => !claims.on(node).some(keepsRoom));
  const elsewhere = planner.plan(others, nowMs);
  if (elsewhere || others.length === nodes.length) return elsewhere;
  // Where room is kept for a large job, a plan must free some, or small jobs could take it for ever.
  const eviction = planner.plan(nodes, nowMs);
  return eviction?.leaving.size ? eviction : undefined;
}
