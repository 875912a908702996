import { holdingOn } from "../../capacity/holding.js";
import { add, amountOf, type Resources, type Tally } from "../../capacity/resources.js";
import { type Excess, excessOf, limitsOf } from "../../jobs/limits.js";
import type { Berth } from "./berth.js";
import type { Board } from "./board.js";
import { type Eviction, Prey, planEviction } from "./eviction.js";
import { Keeps } from "./keeps.js";
import type { Contender } from "./line.js";
import { place } from "./placer.js";
import type { Unit } from "./unit.js";
import { mayFit } from "./vector.js";

/** What stops a job however much room there is. */
export type Bar = { readonly kind: "cordon" | "array" } | { readonly kind: "limit"; readonly excess: Excess };

export type Verdict =
  | { readonly kind: "start"; readonly placed: readonly Berth[] }
  | ({ readonly kind: "preempt" } & Eviction)
  | { readonly kind: "no-room" }
  | Bar;

/** What each pod holds where it is placed. */
export function holdingsOf({ demands }: Unit, placed: readonly Berth[]): Resources[] {
  return demands.map((demand, pod) => holdingOn((placed[pod] as Berth).node, demand));
}

/** The one judge of whether a job can start: the scheduler, `explain`, dry runs and estimates all ask it. */
export class Judge {
  readonly keeps: Keeps;
  #prey: Prey | undefined;

  constructor(
    readonly board: Board,
    readonly nowMs: number,
  ) {
    this.keeps = new Keeps(board.fleet, nowMs);
  }

  get prey(): Prey {
    this.#prey ??= new Prey(this.board, this.keeps);
    return this.#prey;
  }

  verdict(contender: Contender): Verdict {
    const bar = this.bar(contender);
    if (bar) return bar;
    const placed = this.#find(contender);
    if (placed) return this.#barWhenPlaced(contender, placed) ?? { kind: "start", placed };
    if (this.keeps.claims.has(contender)) return { kind: "no-room" };
    const eviction = planEviction(this.board, this.keeps, this.prey, contender);
    if (!eviction) return { kind: "no-room" };
    return this.#barWhenPlaced(contender, eviction.placed) ?? { kind: "preempt", ...eviction };
  }

  /** The jobs for which room is being vacated count as running, except against each other. */
  bar(contender: Contender, wanted = contender.unit.total): Bar | undefined {
    const { board, keeps } = this;
    const { unit } = contender;
    const queue = board.read(unit.queue);
    if (queue.config.cordoned) return { kind: "cordon" };
    const coming = (item: Parameters<Keeps["coming"]>[0]) =>
      contender.job.kept?.nodes.length ? undefined : keeps.coming(item);
    const array = unit.array && board.read(unit.array);
    if (array && array.running + (coming(unit.array)?.jobs ?? 0) >= array.maxRunning)
      return { kind: "array" };
    // Jobs inside a reservation use what the queue has been granted already.
    if (unit.shape.reservation !== "" || limitsOf(queue.config).length === 0) return undefined;
    const excess = excessOf(queue.config, wanted, board.total, ({ scope, priorityClass, resource }) => {
      if (scope === "class" && priorityClass !== unit.shape.priorityClass) return undefined;
      const ledger = scope === "owner" ? unit.account : unit.queue;
      const held = scope === "class" ? queue.heldByClass.get(priorityClass) : board.read(ledger).held;
      return amountOf(held ?? new Map(), resource) + amountOf(coming(ledger)?.held ?? new Map(), resource);
    });
    return excess && { kind: "limit", excess };
  }

  /** A pod may hold more than it asks for: the whole node, or a share of its memory. */
  #barWhenPlaced(contender: Contender, placed: readonly Berth[]): Bar | undefined {
    if (limitsOf(this.board.read(contender.unit.queue).config).length === 0) return undefined;
    const wanted: Tally = new Map();
    for (const holding of holdingsOf(contender.unit, placed)) add(wanted, holding);
    return this.bar(contender, wanted);
  }

  #find(contender: Contender): Berth[] | undefined {
    const { unit, job } = contender;
    const { fleet } = this.board;
    const room = (berth: Berth): Resources => this.keeps.roomFor(contender, berth);
    const claimed = this.keeps.claims.get(contender)?.needs.keys();
    const preferred = claimed
      ? [...claimed]
      : job.failedOn &&
        fleet
          .candidates(unit)
          .filter((berth) => mayFit(contender, berth) && !job.failedOn?.includes(berth.node.name));
    return (preferred && place(unit, preferred, room, this.nowMs)) || fleet.find(unit, room, this.nowMs);
  }
}
