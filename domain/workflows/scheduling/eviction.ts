import { add, amountOf, fitsIn, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import { classRule } from "../../jobs/classes.js";
import { type Job, membersOf, type QueueState } from "../../jobs/state.js";
import { type Berth, giveBack, type Tenant } from "./berth.js";
import type { Board } from "./board.js";
import type { Keeps } from "./keeps.js";
import type { Contender } from "./line.js";
import { needsOf, place, podsOn } from "./placer.js";
import { costOf, dominantShare, queueTurn } from "./shares.js";
import { compareCosts, EPSILON, type Toll, tollOf } from "./toll.js";
import type { Unit } from "./unit.js";
import { mayFit } from "./vector.js";

export interface Eviction {
  /** Empty if the pods that are being stopped already will leave enough room. */
  readonly victims: readonly Job[];
  readonly placed: readonly Berth[];
}

/** A job, or a gang of jobs, that is stopped whole. */
interface Victim extends Toll {
  readonly job: Job;
  readonly queue: QueueState;
  readonly held: Resources;
}

/** Victims, with what they hold in each queue. */
class Chosen extends Set<Victim> {
  readonly held = new Map<QueueState, Tally>();

  override add(victim: Victim): this {
    const held = this.held.get(victim.queue) ?? new Map();
    this.held.set(victim.queue, held);
    if (!this.has(victim)) add(held, victim.held);
    return super.add(victim);
  }

  override delete(victim: Victim): boolean {
    if (this.has(victim)) subtract(this.held.get(victim.queue) ?? new Map(), victim.held);
    return super.delete(victim);
  }
}

/** With more victims than this, each is checked only against the chosen nodes. */
const MAX_REPLACEMENTS = 64;

/** What a queue will hold once its stops are confirmed and its claims have paid off. */
export function prospectOf(board: Board, keeps: Keeps, queue: QueueState): Tally {
  const { held, stopping } = board.read(queue);
  const prospect = new Map(held);
  subtract(prospect, stopping);
  add(prospect, keeps.coming(queue)?.held ?? new Map());
  return prospect;
}

/** What runs, as far as preemption goes. It is worked out once for a pass. */
export class Prey {
  lowestRank = Infinity;
  readonly #preemptible: { queue: QueueState; rank: number; cost: number }[] = [];

  constructor(board: Board, keeps: Keeps) {
    for (const queue of board.queues) {
      const current = board.read(queue);
      for (const name of current.heldByClass.keys()) {
        const { priority: rank, preemptible } = classRule(board.state.jobs.classes, name);
        this.lowestRank = Math.min(this.lowestRank, rank);
        if (preemptible)
          this.#preemptible.push({
            queue,
            rank,
            cost: costOf(current, prospectOf(board, keeps, queue), board.total),
          });
      }
    }
  }

  /** The highest cost among the other queues that run preemptible jobs of this rank, or 0. */
  highestCost(rank: number, queue: QueueState): number {
    let highest = 0;
    for (const each of this.#preemptible)
      if (each.rank === rank && each.queue !== queue) highest = Math.max(highest, each.cost - EPSILON);
    return highest;
  }
}

/**
 * Plans evictions for one unit. A job may be evicted if its class is lower, or if its class is preemptible
 * and its queue's cost is above what the unit's queue would have after placing it. The second rule only
 * ever lowers the larger of two costs, so two queues never evict each other in turn.
 */
class Planner {
  readonly cost: number;
  readonly #unit: Unit;
  readonly #share: number;
  readonly #victims = new Map<Job, Victim>();
  readonly #prospects = new Map<QueueState, Resources>();

  constructor(
    private readonly board: Board,
    private readonly keeps: Keeps,
    private readonly contender: Contender,
  ) {
    this.#unit = contender.unit;
    const held = prospectOf(board, keeps, this.#unit.queue);
    this.#share = dominantShare(held, board.total);
    add(held, this.#unit.total);
    this.cost = costOf(board.read(this.#unit.queue), held, board.total);
  }

  #victimOf({ job: member, rule, leaving, home }: Tenant): Victim | undefined {
    const { priority } = this.#unit.rule;
    const isRival = rule.priority === priority && rule.preemptible && home.queue !== this.#unit.queue;
    if (!member || leaving || !(rule.priority < priority || isRival)) return undefined;
    const members = membersOf(member);
    const [job = member] = members;
    const known = this.#victims.get(job);
    if (known) return known;
    const held: Tally = new Map();
    for (const { run } of members)
      for (const { phase, requests } of run?.pods ?? []) if (phase !== "exited") add(held, requests);
    const victim = {
      job,
      queue: home.queue,
      rank: rule.priority,
      held,
      share: dominantShare(held, this.board.total),
      count: 1,
      sequence: job.sequence,
    };
    this.#victims.set(job, victim);
    return victim;
  }

  #prospect(queue: QueueState): Resources {
    const prospect = this.#prospects.get(queue) ?? prospectOf(this.board, this.keeps, queue);
    this.#prospects.set(queue, prospect);
    return prospect;
  }

  /** Whether fair share lets the victim go, after those that are chosen. It must not get the room straight back. */
  #mayGo(victim: Victim, chosen: Chosen): boolean {
    if (victim.rank < this.#unit.rule.priority) return true;
    const { total } = this.board;
    const [queue, held] = [this.board.read(victim.queue), new Map(this.#prospect(victim.queue))];
    subtract(held, chosen.held.get(victim.queue) ?? new Map());
    if (costOf(queue, held, total) <= this.cost + EPSILON) return false;
    const wanted = dominantShare(this.#unit.total, total);
    const grain = Math.min(victim.share, wanted);
    const turn = queueTurn(this.board.read(this.#unit.queue), this.#share, grain);
    // A queue's only job still gives way to a smaller one from a queue that holds nothing.
    if (turn === 0 && victim.share > wanted) return true;
    subtract(held, victim.held);
    return queueTurn(queue, dominantShare(held, total), grain) > turn + EPSILON;
  }

  #room(berth: Berth, chosen: ReadonlySet<Victim>): Resources {
    const room = this.keeps.unclaimed(this.contender, berth);
    for (const tenant of chosen.size > 0 ? berth.tenants : [])
      if (chosen.has(this.#victimOf(tenant) as Victim)) giveBack(room, tenant);
    return this.keeps.allow(this.contender, berth, room);
  }

  /** Chooses the cheapest victims on the node, up to `ceiling`, until `need` fits. Without a need, it takes them all. */
  #clear(berth: Berth, ceiling: number, chosen: Chosen, need?: Resources): Resources {
    const cost = ({ queue }: Victim): number =>
      costOf(this.board.read(queue), this.#prospect(queue), this.board.total);
    const victims = [...new Set(berth.tenants.flatMap((tenant) => this.#victimOf(tenant) ?? []))]
      .filter(({ rank }) => rank <= ceiling)
      .sort((a, b) => a.rank - b.rank || (a.queue !== b.queue && cost(b) - cost(a)) || compareCosts(a, b));
    let room = this.#room(berth, chosen);
    for (const victim of victims) {
      if (need && fitsIn(need, room)) break;
      if (chosen.has(victim) || !this.#mayGo(victim, chosen)) continue;
      const before = room;
      room = this.#room(berth, chosen.add(victim));
      const helps = ([name, millis]: [string, bigint]): boolean =>
        amountOf(before, name) < millis && amountOf(room, name) > amountOf(before, name);
      if (!need || [...need].some(helps)) continue;
      chosen.delete(victim);
      room = before;
    }
    return room;
  }

  /** Lets off each victim, the dearest first, without which the unit still fits. */
  #spare(chosen: Chosen, stillFits: (victim: Victim) => boolean): Victim[] {
    for (const victim of [...chosen].sort((a, b) => compareCosts(b, a))) {
      chosen.delete(victim);
      if (!stillFits(victim)) chosen.add(victim);
    }
    return [...chosen];
  }

  /** The nodes on which a pod could be given room, the cheapest first. */
  #options(berths: readonly Berth[], ceiling: number): Berth[] {
    const options: [Berth, Toll][] = [];
    for (const berth of berths) {
      for (const demand of this.#unit.kinds) {
        if (podsOn(berth, demand, berth.size.total, this.keeps.nowMs) === 0) continue;
        const [need, chosen] = [berth.size.needOf(demand), new Chosen()];
        if (!fitsIn(need, this.#clear(berth, ceiling, chosen, need))) continue;
        options.push([
          berth,
          tollOf(
            chosen.size < 2 ? chosen : this.#spare(chosen, () => fitsIn(need, this.#room(berth, chosen))),
          ),
        ]);
        break;
      }
    }
    return options.sort(([, a], [, b]) => compareCosts(a, b)).map(([berth]) => berth);
  }

  #planUpTo(berths: readonly Berth[], ceiling: number): Eviction | undefined {
    const [unit, { nowMs }] = [this.#unit, this.keeps];
    const options = this.#options(berths, ceiling);
    const chosen = new Chosen();
    const placeNow = (): Berth[] | undefined =>
      place(unit, options, (berth) => this.#room(berth, chosen), nowMs);
    const cleared =
      placeNow() ?? place(unit, options, (berth) => this.#clear(berth, ceiling, new Chosen()), nowMs);
    if (!cleared) return undefined;
    const needs = [...needsOf(unit, cleared)];
    if (needs.some(([berth, need]) => !fitsIn(need, this.#clear(berth, ceiling, chosen, need))))
      return undefined;
    let placed = cleared;
    const isFew = chosen.size <= MAX_REPLACEMENTS;
    const needsUnder = new Map<Victim | undefined, typeof needs>();
    for (const each of isFew ? [] : needs)
      for (const victim of new Set(each[0].tenants.map((tenant) => this.#victimOf(tenant))))
        if (!needsUnder.get(victim)?.push(each)) needsUnder.set(victim, [each]);
    const victims = this.#spare(chosen, (victim) => {
      if (!isFew)
        return (needsUnder.get(victim) ?? []).every(([berth, need]) =>
          fitsIn(need, this.#room(berth, chosen)),
        );
      const elsewhere = placeNow();
      placed = elsewhere ?? placed;
      return !!elsewhere;
    });
    return { placed, victims: victims.flatMap(({ job }) => membersOf(job)) };
  }

  /** No class is touched if those below it would make room. */
  plan(hasRivals: boolean): Eviction | undefined {
    const { rule, smallest } = this.#unit;
    const berths = this.board.fleet
      .candidates(this.#unit)
      .filter(
        (berth) =>
          mayFit(smallest, berth.timeline(rule.priority)[0].vector) || (hasRivals && berth.hasPreemptible),
      );
    const ranks = new Set([...this.board.state.jobs.classes.values()].map(({ priority }) => priority));
    for (const ceiling of [...ranks].sort((a, b) => a - b)) {
      if (berths.length === 0 || ceiling > rule.priority || (ceiling === rule.priority && !hasRivals)) break;
      const eviction = this.#planUpTo(berths, ceiling);
      if (eviction) return eviction;
    }
    return undefined;
  }
}

/** The least that must be stopped for the contender to start, if it may stop that. */
export function planEviction(
  board: Board,
  keeps: Keeps,
  prey: Prey,
  contender: Contender,
): Eviction | undefined {
  const { shape, rule, queue } = contender.unit;
  const rivalCost = prey.highestCost(rule.priority, queue);
  const hasLower = prey.lowestRank < rule.priority;
  if (shape.reservation !== "" || (!hasLower && rivalCost === 0)) return undefined;
  const planner = new Planner(board, keeps, contender);
  const hasRivals = rivalCost > planner.cost;
  return hasLower || hasRivals ? planner.plan(hasRivals) : undefined;
}
