import { amountOf, CPU, GPU, MEMORY, type Tally } from "../../capacity/resources.js";
import { allowedBy, limitsOf } from "../../jobs/limits.js";
import type { QueueState } from "../../jobs/state.js";
import type { Berth } from "./berth.js";
import type { Board } from "./board.js";
import { Judge, type Verdict } from "./judge.js";
import type { Keep } from "./keeps.js";
import type { Contender, Party, Tier } from "./line.js";
import { fairShareOpenings, type Openings, openingsAt } from "./openings.js";
import { inOrder } from "./order.js";
import { mayFit, UNBOUNDED, type Vector, vectorOf } from "./vector.js";

/** A start that is this near is promised: no job of its class goes before it, whatever the shares become. */
const PROMISE_MS = 3_600_000;
/** Jobs this short are the first to fill the time until a kept start. */
const SHORT_MS = 15 * 60_000;
/** How many jobs are tried for a keep. Each try looks at every node. */
const MAX_KEEP_TRIES = 8;
/** A pass pauses after so many verdicts that start nothing, or a sixteenth as many where it might preempt. */
const VERDICTS_PER_PAUSE = 256;

export type Step =
  | (Extract<Verdict, { kind: "start" | "preempt" }> & { readonly contender: Contender })
  | { readonly kind: "promise"; readonly contender: Contender }
  | { readonly kind: "pause" };

/** The most that the limits on the party's queue and owner let it add. */
function headroomOf(board: Board, { queue, account }: Party): Vector {
  const limits = limitsOf(board.read(queue).config);
  if (limits.length === 0) return UNBOUNDED;
  const left: Tally = new Map([CPU, MEMORY, GPU].map((name) => [name, 1n << 100n]));
  for (const limit of limits) {
    if (limit.scope === "class") continue;
    const { held } = board.read(limit.scope === "owner" ? account : queue);
    const room = allowedBy(limit, board.total) - amountOf(held, limit.resource);
    if (room < amountOf(left, limit.resource)) left.set(limit.resource, room);
  }
  return vectorOf(left);
}

/** Whether the keep holds back room that is free, and that its job would lose to others without it. */
function gathersRoom(board: Board, { spare, contender }: Keep): boolean {
  const asked = [...contender.unit.total.keys()];
  return [...spare].some(([node, left]) => {
    const { free } = board.fleet.at(node) as Berth;
    return (
      asked.every((name) => amountOf(free, name) > 0n) &&
      asked.some((name) => amountOf(free, name) > amountOf(left, name))
    );
  });
}

/** One look at the line, which ends with the first thing that it finds to do. */
export class Pass extends Judge {
  readonly #orders = new Map<Tier, Party[]>();
  #verdictsLeft = VERDICTS_PER_PAUSE;

  /** The whole of it, for those who look at the line and take no step. */
  order(tier: Tier): Party[] {
    const order = this.#orders.get(tier) ?? [...inOrder(this.board, tier, this.nowMs)];
    this.#orders.set(tier, order);
    return order;
  }

  /** Undefined once nothing more can start. */
  next(): Step | undefined {
    const { board, keeps } = this;
    for (const step of this.head()) return step;
    for (const node of board.keeps ? keeps.loosenedSince(board.keeps) : [])
      board.opened.set(node, ++board.clock);
    // Any run's end may shorten the estimate of its owner's jobs.
    for (const { spare } of keeps.all.filter(({ trustsHistory }) => trustsHistory))
      for (const node of spare.keys())
        board.opened.set(node, Math.max(board.changedAt, board.opened.get(node) ?? 0));
    board.keeps = keeps;
    for (const tier of board.line.tiers) {
      const step = this.#backfill(tier);
      if (step) return step;
    }
    board.opened.clear();
    return undefined;
  }

  /** Goes down the line until each kind of node is kept for the first job that waits for it. */
  *head(): Generator<Step> {
    const { board, keeps, nowMs } = this;
    const { fleet, line } = board;
    for (const { kept } of line.tiers) for (const { first } of kept) if (!this.bar(first)) keeps.claim(first);
    const { roster } = fleet;
    const open = new Map(roster.kinds);
    const isOpen = ({ node }: Berth): boolean => open.has(roster.kindOf.get(node) ?? "");
    let [sizes, tries] = [[...open.values()], MAX_KEEP_TRIES];
    const fitsSome = (wanted: Vector): boolean => sizes.some((size) => mayFit(wanted, size));
    for (const tier of line.tiers) {
      for (const party of inOrder(board, tier, nowMs)) {
        if (!fitsSome(party.floor)) continue;
        const headroom = headroomOf(board, party);
        for (const contender of party.contenders) {
          if (contender.unfitIn === roster || !fitsSome(contender)) continue;
          if (!mayFit(contender.total, headroom) && contender.unit.shape.reservation === "") continue;
          if (!fleet.couldFit(contender.unit, nowMs)) {
            contender.unfitIn = roster;
            if (--this.#verdictsLeft === 0) yield { kind: "pause" };
            continue;
          }
          const verdict = this.verdict(contender);
          if (verdict.kind === "start" || verdict.kind === "preempt") {
            // On a kind that is kept, it must take its turn among those that backfill.
            if (verdict.placed.every(isOpen)) yield { contender, ...verdict };
            line.wake(contender);
            if (--tries === 0) return;
          }
          if (verdict.kind !== "no-room" || keeps.claims.has(contender)) continue;
          const candidates = fleet.candidates(contender.unit);
          const own = keeps.keep(
            contender,
            open.size < roster.kinds.size ? candidates.filter(isOpen) : candidates,
          );
          const isNear = ({ basis, startMs }: Keep): boolean =>
            basis !== "limits" || startMs - nowMs <= PROMISE_MS;
          if (!contender.job.kept && own.some((keep) => isNear(keep) && gathersRoom(board, keep)))
            yield { kind: "promise", contender };
          for (const { spare } of own)
            for (const node of spare.keys()) open.delete(roster.kindOf.get(node) ?? "");
          sizes = [...open.values()];
          if (open.size === 0 || --tries === 0) return;
        }
      }
    }
  }

  /** Tries the jobs that are new, and those that might use what has opened. */
  #backfill(tier: Tier): Step | undefined {
    const opened = openingsAt(this, tier.rank);
    const rivals = new Map<QueueState, Openings | undefined>();
    const hasGap = this.keeps.all.some(({ contender }) => contender.unit.rule.priority === tier.rank);
    for (const longestMs of hasGap ? [SHORT_MS, Infinity] : [Infinity]) {
      for (const party of inOrder(this.board, tier, this.nowMs)) {
        if (!rivals.has(party.queue))
          rivals.set(party.queue, fairShareOpenings(this, tier.rank, party.queue));
        const step = this.#tryParty(party, longestMs, opened, rivals.get(party.queue));
        if (step) return step;
      }
    }
    return undefined;
  }

  #tryParty(
    party: Party,
    longestMs: number,
    opened: Openings,
    rivals: Openings | undefined,
  ): Step | undefined {
    const { board } = this;
    if (
      !party.due &&
      !mayFit(party.floor, opened.largest) &&
      !(rivals && mayFit(party.floor, rivals.largest))
    )
      return undefined;
    const headroom = headroomOf(board, party);
    let isBarred = false;
    for (const contender of party.contenders) {
      if (contender.limitMs > longestMs) continue;
      if (contender.judgedAt >= 0 && !opened.mayTake(contender) && !rivals?.mayTake(contender)) continue;
      const isOver = !mayFit(contender.total, headroom) && contender.unit.shape.reservation === "";
      const verdict = isOver ? undefined : this.verdict(contender);
      if (verdict?.kind === "start" || verdict?.kind === "preempt") return { contender, ...verdict };
      if (verdict?.kind !== "no-room") {
        // It misses what opens while a limit holds it, so it stays due.
        contender.judgedAt = -1;
        party.due = isBarred = true;
        continue;
      }
      contender.judgedAt = board.clock;
      this.#verdictsLeft -= rivals || this.prey.lowestRank < contender.unit.rule.priority ? 16 : 1;
      if (this.#verdictsLeft <= 0) return { kind: "pause" };
    }
    if (longestMs === Infinity) party.due = isBarred;
    return undefined;
  }
}

/** A judge that knows all the room that is kept now. It starts nothing. */
export function surveyOf(board: Board, nowMs: number): Pass {
  const pass = new Pass(board, nowMs);
  Array.from(pass.head());
  return pass;
}
