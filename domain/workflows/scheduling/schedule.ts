import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { rejectingFilter } from "../../capacity/filters.js";
import { place } from "../../capacity/placer.js";
import { add, fitsIn, times } from "../../capacity/resources.js";
import { type Node, nodeKey } from "../../capacity/state.js";
import type { Context, Draft } from "../../decision.js";
import { jobEvent } from "../../jobs/events.js";
import { arrayOf, type Job, membersOf, type ReadyHeap } from "../../jobs/state.js";
import { stopRun } from "../../jobs/steer.js";
import type { State } from "../state.js";
import { type Claim, needsOf } from "./claims.js";
import { mightEvict, planEviction } from "./eviction.js";
import { inFairOrder } from "./fair-order.js";
import { type Memory, memoryOf } from "./memory.js";
import { dominantShare, limitOn } from "./shares.js";
import { type Unit, unitOf } from "./unit.js";

/** Each of these looks at every node, so a pass makes only so many. */
const MAX_EVICTION_PLANS = 32;
const MAX_CLAIM_SEARCHES = 8;
/** How many waiting units may have room kept for them at once, at most one of each queue. */
const MAX_WAITING_CLAIMS = 8;

interface Waiter {
  readonly heap: ReadyHeap;
  readonly unit: Unit;
}

class Pass {
  readonly #memory: Memory;
  /** Those that found no room, and that nothing has overtaken yet. */
  #waiters: Waiter[] = [];
  #evictionPlans = MAX_EVICTION_PLANS;
  #claimSearches = MAX_CLAIM_SEARCHES;

  constructor(
    private readonly state: State,
    private readonly context: Context,
  ) {
    this.#memory = memoryOf(state);
  }

  *run(): Generator<Draft[]> {
    const { claims } = this.#memory;
    for (const claim of claims.all()) if (!this.#stands(claim)) claims.drop(claim);
    for (const [heap, job] of inFairOrder(this.state)) {
      const unit = unitOf(this.state.jobs, job);
      if (!this.#mayStart(unit, job, 1)) continue;
      let nodes = this.#find(heap, unit, job);
      // A claim that stops nobody makes no event, so no further pass would come to use it.
      if (!nodes && (yield* this.#evictFor(heap, unit, job))) nodes = this.#find(heap, unit, job);
      if (nodes) {
        const own = claims.of(heap);
        const used = own.find(({ needs }) => nodes.some((node) => needs.has(node))) ?? own[0];
        if (used) claims.drop(used);
        yield this.#lease(job, nodes);
        continue;
      }
      if (claims.of(heap).length === 0) this.#waiters.push({ heap, unit });
    }
  }

  /** Whether the array's and the queue's limits let `count` more such jobs start. */
  #mayStart(unit: Unit, job: Job, count: number): boolean {
    const array = arrayOf(job);
    if (array && array.running + count > array.maxRunning) return false;
    return !limitOn({ ...unit, total: times(unit.total, count) }, this.state.capacity.total);
  }

  #stands(claim: Claim): boolean {
    const { heap, unit, needs } = claim;
    const [job] = heap.jobs;
    const count = this.#memory.claims.of(heap).indexOf(claim) + 1;
    if (!job || count > heap.jobs.length || heap.queue.config.cordoned || !this.#mayStart(unit, job, count))
      return false;
    return [...needs].every(
      ([node, need]) =>
        this.state.capacity.nodes.get(nodeKey(node)) === node &&
        fitsIn(need, node.total) &&
        unit.demands.some((demand) => !rejectingFilter(node, demand, this.context.nowMs)),
    );
  }

  /** Before a job overtakes those that found no room, they get to claim theirs. */
  #find(heap: ReadyHeap, unit: Unit, job: Job): Node[] | undefined {
    const { finder, claims } = this.#memory;
    const room = claims.roomFor(unit, job, heap);
    const nodes = finder.find(unit, room, this.context.nowMs);
    if (!nodes || this.#waiters.length === 0) return nodes;
    for (const waiter of this.#waiters.splice(0)) this.#claimFor(waiter);
    return finder.find(unit, room, this.context.nowMs);
  }

  /** Keeps the emptiest nodes that would hold the unit from filling up again. */
  #claimFor({ heap, unit }: Waiter): void {
    const { finder, claims } = this.#memory;
    const waiting = claims.all().filter(({ evicts }) => !evicts);
    if (waiting.length >= MAX_WAITING_CLAIMS || waiting.some((claim) => claim.unit.queue === unit.queue))
      return;
    if (!finder.couldEverFit(unit, this.context.nowMs) || this.#claimSearches-- <= 0) return;
    const emptiest = finder.nodes
      .filter((node) => claims.on(node).length === 0)
      .map((node) => ({ node, used: usedShare(node) }))
      .sort((a, b) => a.used - b.used)
      .map(({ node }) => node);
    const nodes = place(unit, emptiest, ({ total }) => total, this.context.nowMs);
    if (!nodes) return;
    const needs = needsOf(unit, nodes);
    const leaving = new Set([...needs.keys()].flatMap(({ allocations }) => [...allocations]));
    claims.add({ heap, unit, needs, leaving, evicts: false });
  }

  /** True if it claimed room without stopping anything. */
  *#evictFor(heap: ReadyHeap, unit: Unit, job: Job): Generator<Draft[], boolean> {
    const { finder, claims } = this.#memory;
    const promised = (): number => claims.of(heap).filter(({ evicts }) => evicts).length;
    const before = promised();
    let stopped = false;
    while (promised() < heap.jobs.length && this.#mayStart(unit, job, promised() + 1)) {
      if (
        this.#evictionPlans <= 0 ||
        !mightEvict(this.state, claims, unit) ||
        !finder.couldEverFit(unit, this.context.nowMs)
      )
        break;
      this.#evictionPlans--;
      const eviction = planEviction(this.state, claims, unit, finder.nodes, this.context.nowMs);
      if (!eviction) break;
      for (const claim of claims.of(heap)) if (!claim.evicts) claims.drop(claim);
      claims.add({ heap, unit, needs: eviction.needs, leaving: eviction.leaving, evicts: true });
      const stops = [...eviction.victims].flatMap(
        (victim) => stopRun(victim, Cause.PREEMPTED, this.#whyEvicted(victim, unit)) ?? [],
      );
      if (stops.length === 0) continue;
      stopped = true;
      yield stops;
    }
    return !stopped && promised() > before;
  }

  #whyEvicted({ shape, set }: Job, { rule, queue, shape: winner }: Unit): string {
    const forJob = `preempted for a job of queue ${queue.config.name}`;
    return this.state.jobs.classes.get(shape.priorityClass)?.priority === rule.priority
      ? `${forJob}, since queue ${set.queue.config.name} was above its fair share`
      : `${forJob} in the higher priority class ${winner.priorityClass}`;
  }

  #lease(job: Job, nodes: readonly Node[]): Draft[] {
    let rank = 0;
    return membersOf(job).map(({ id, attempts, shape }) => {
      const firstRank = rank;
      rank += shape.demands.length;
      const names = nodes.slice(firstRank, rank).map(({ cluster, name }) => ({ cluster, name }));
      const runId = this.context.newId();
      return jobEvent(id, {
        case: "runLeased",
        value: { runId, attempt: attempts + 1, nodes: names, firstRank, worldSize: nodes.length },
      });
    });
  }
}

function usedShare({ total, allocations }: Node): number {
  const used = new Map<string, bigint>();
  for (const { requests } of allocations) add(used, requests);
  return dominantShare(used, total);
}

/** One pass over the queues, if anything has changed since the last. */
export function* schedule(state: State, context: Context): Generator<Draft[]> {
  const memory = memoryOf(state);
  const revision = state.jobs.revision + state.capacity.openings;
  if (memory.settledAt === revision) return;
  yield* new Pass(state, context).run();
  // A pass that changed something is followed by another, since a claim may have ended in it.
  memory.settledAt = revision;
}
