import { rejectingFilter } from "../../capacity/filters.js";
import type { QueueState } from "../../jobs/state.js";
import { type Berth, giveBack } from "./berth.js";
import { prospectOf } from "./eviction.js";
import { labelsOf } from "./fleet.js";
import type { Judge } from "./judge.js";
import { capped } from "./keeps.js";
import type { Contender } from "./line.js";
import { least, mayFit, most, NOTHING, type Vector, vectorOf } from "./vector.js";

interface Offer {
  readonly berth: Berth;
  readonly room: Vector;
  readonly openedAt: number;
}

/**
 * A job that found no room can only start with some that has opened since. This tells, at the cost of a few
 * comparisons, whether it is worth judging again. It may say yes in vain, and never says no wrongly.
 */
export class Openings {
  /** No offer is larger. */
  largest: Vector = NOTHING;
  /** The same, for a job that every keep binds. */
  #unkept: Vector = NOTHING;
  readonly #offers: Offer[] = [];
  #labels: Set<string> | undefined;

  constructor(private readonly judge: Judge) {}

  add(berth: Berth, room: Vector, openedAt: number): void {
    this.#offers.push({ berth, room, openedAt });
    this.largest = most(this.largest, room);
    const spares = this.judge.keeps
      .on(berth.node)
      .map(({ spare }) => vectorOf(spare.get(berth.node) ?? new Map()));
    this.#unkept = most(this.#unkept, spares.reduce(least, room));
  }

  mayTake(contender: Contender): boolean {
    if (!mayFit(contender, this.largest)) return false;
    const { keeps, nowMs } = this.judge;
    if (contender.label !== "") {
      this.#labels ??= new Set(this.#offers.flatMap(({ berth }) => labelsOf(berth.node)));
      if (!this.#labels.has(contender.label)) return false;
    }
    const { unit, job, judgedAt } = contender;
    if (!mayFit(contender, this.#unkept) && !job.kept && keeps.all.every((keep) => keeps.binds(keep, unit)))
      return false;
    return this.#offers.some(
      ({ berth, room, openedAt }) =>
        openedAt > judgedAt &&
        mayFit(contender, room) &&
        unit.kinds.some((demand) => !rejectingFilter(berth.node, demand, nowMs)),
    );
  }
}

/** The nodes that have opened, with the room that preempting lower classes would add. */
export function openingsAt(judge: Judge, rank: number): Openings {
  const { fleet, opened } = judge.board;
  const openings = new Openings(judge);
  for (const [node, openedAt] of opened) {
    const berth = fleet.at(node);
    if (berth) openings.add(berth, berth.timeline(rank)[0].vector, openedAt);
  }
  return openings;
}

/** What the queue might take back from those above their share. Any start or end may change that. */
export function fairShareOpenings(judge: Judge, rank: number, queue: QueueState): Openings | undefined {
  const { board, keeps, prey } = judge;
  const share = prey.highestCost(rank, queue) / board.read(queue).config.priorityFactor;
  if (share <= 0) return undefined;
  const held = prospectOf(board, keeps, queue);
  const headroom = new Map(
    [...board.total].map(([name, all]) => [
      name,
      BigInt(Math.floor(Number(all) * share)) - (held.get(name) ?? 0n),
    ]),
  );
  if ([...headroom.values()].some((millis) => millis < 0n)) return undefined;
  const openings = new Openings(judge);
  for (const berth of board.fleet.berths) {
    if (!berth.hasPreemptible) continue;
    const room = new Map(berth.timeline(rank)[0].room);
    for (const tenant of berth.tenants)
      if (tenant.rule.preemptible && tenant.rule.priority === rank && tenant.home.queue !== queue)
        giveBack(room, tenant);
    openings.add(berth, vectorOf(capped(room, headroom)), board.changedAt);
  }
  return openings;
}
