import { rejectingFilter } from "../../capacity/filters.js";
import { add, amountOf, fitsIn, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import { expectedRunMs } from "../../jobs/accounts.js";
import { type Berth, expectedEndMs, giveBack } from "./berth.js";
import { earliestStart, reachOf, type Start } from "./earliest.js";
import type { Fleet } from "./fleet.js";
import { type Contender, OVERDUE_MS } from "./line.js";
import { needsOf } from "./placer.js";
import type { Counted, Unit } from "./unit.js";

/** Room that is kept for a job that waits for pods to end. */
export interface Keep {
  readonly contender: Contender;
  readonly startMs: number;
  /** What `startMs` rests on: time limits alone, also on earlier runs, or on pods of which nothing is known. */
  readonly basis: "limits" | "history" | "blind";
  /** A job with no time limit may use the room meanwhile, if it is expected to end in time. */
  readonly trustsHistory: boolean;
  /** What the job will leave over on each of its nodes. */
  readonly spare: ReadonlyMap<Node, Resources>;
}

/** Room that is being vacated for a job, which has preempted the pods there. */
export interface Claim {
  readonly contender: Contender;
  readonly needs: ReadonlyMap<Berth, Resources>;
}

/** What is free on the node once the pods that are being stopped have exited. */
export function roomSoon({ free, tenants }: Berth): Tally {
  const room = new Map(free);
  for (const tenant of tenants) if (tenant.leaving) giveBack(room, tenant);
  return room;
}

export function capped(room: Resources, cap: Resources): Resources {
  const left = new Map(room);
  for (const [name, millis] of room) if (millis > amountOf(cap, name)) left.set(name, amountOf(cap, name));
  return left;
}

/**
 * The room that time limits promise at `atMs`, with that of the oldest pods that have none until `need` fits.
 * To count the others too would lend their room to new pods, which would then be waited for in their turn.
 */
function roomAt(berth: Berth, unit: Unit, atMs: number, need: Resources, nowMs: number): Tally {
  const reach = reachOf(unit);
  const room = new Map(berth.timeline(reach).findLast((moment) => moment.atMs <= atMs)?.room);
  for (const tenant of berth.tenants) {
    if (fitsIn(need, room)) break;
    const isAwaited = tenant.untilMs === Infinity && !tenant.leaving && tenant.rule.priority >= reach;
    if (isAwaited && expectedEndMs(tenant, nowMs) <= atMs) giveBack(room, tenant);
  }
  return room;
}

function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}

/** All the room that is kept at one moment. It is worked out from the state, so a failover loses none of it. */
export class Keeps {
  readonly all: Keep[] = [];
  readonly claims = new Map<Contender, Claim>();
  readonly #keepsOn = new Map<Node, Keep[]>();
  readonly #claimsOn = new Map<Node, Claim[]>();
  /** What the claims will add to each queue and account, and how many jobs to each array. */
  readonly #coming = new Map<Counted, { held: Tally; jobs: number }>();

  constructor(
    private readonly fleet: Fleet,
    readonly nowMs: number,
  ) {}

  on(node: Node): readonly Keep[] {
    return this.#keepsOn.get(node) ?? [];
  }

  claimsOn(node: Node): readonly Claim[] {
    return this.#claimsOn.get(node) ?? [];
  }

  coming(item: Counted): { readonly held: Resources; readonly jobs: number } | undefined {
    return this.#coming.get(item);
  }

  /** False if the nodes that were cleared for the contender will no longer do. */
  claim(contender: Contender): boolean {
    const { unit, job } = contender;
    const placed = (job.kept?.nodes ?? []).flatMap((node) => this.fleet.at(node) ?? []);
    const isRefused = (demand: Unit["demands"][number], pod: number): boolean => {
      const berth = placed[pod];
      return !berth || rejectingFilter(berth.node, demand, this.nowMs) !== undefined;
    };
    if (unit.demands.some(isRefused)) return false;
    const claim = { contender, needs: needsOf(unit, placed) };
    if ([...claim.needs].some(([berth, need]) => !fitsIn(need, this.unclaimed(contender, berth))))
      return false;
    this.claims.set(contender, claim);
    for (const { node } of claim.needs.keys()) append(this.#claimsOn, node, claim);
    for (const item of [unit.queue, unit.account, unit.array]) {
      if (!item) continue;
      const coming = this.#coming.get(item) ?? { held: new Map(), jobs: 0 };
      add(coming.held, unit.total);
      coming.jobs++;
      this.#coming.set(item, coming);
    }
    return true;
  }

  /** Keeps the room with which the contender starts soonest. A start that time limits promise is always kept. */
  keep(contender: Contender, berths: readonly Berth[]): Keep[] {
    const { unit, job } = contender;
    const promised = earliestStart(unit, berths, this.nowMs, false);
    const mayGuess = berths.some(({ hasUnlimited }) => hasUnlimited);
    const guessed = mayGuess ? earliestStart(unit, berths, this.nowMs, true) : undefined;
    const keepOf = ({ atMs: startMs, placed }: Start, basis: Keep["basis"]): Keep => {
      const spare = new Map<Node, Tally>();
      for (const [berth, need] of needsOf(unit, placed)) {
        const room = roomAt(berth, unit, startMs, need, this.nowMs);
        subtract(room, need);
        spare.set(berth.node, room);
      }
      const trustsHistory = basis === "history" && this.nowMs - job.readyMs < OVERDUE_MS;
      return { contender, startMs, basis, trustsHistory, spare };
    };
    const keeps = promised ? [keepOf(promised, "limits")] : [];
    if (guessed && guessed.atMs < (promised?.atMs ?? Infinity))
      keeps.push(
        keepOf(guessed, guessed.placed.some((berth) => guessed.momentOf(berth).blind) ? "blind" : "history"),
      );
    for (const keep of keeps) for (const node of keep.spare.keys()) append(this.#keepsOn, node, keep);
    this.all.push(...keeps);
    return keeps;
  }

  /** A keep lets in a job that will be gone by its start, one that it can preempt, and one that can preempt it. */
  binds({ contender: { unit: own }, startMs, trustsHistory }: Keep, unit: Unit): boolean {
    const { priority } = unit.rule;
    if (priority > own.rule.priority || priority < reachOf(own) || this.nowMs + unit.limitMs <= startMs)
      return false;
    const expectedMs = trustsHistory && unit.limitMs === Infinity ? expectedRunMs(unit.account) : 0;
    return expectedMs === 0 || this.nowMs + expectedMs >= startMs;
  }

  /** The keeps on the node that bind the contender. Those that came after its own do not. */
  binding(contender: Contender, node: Node): Keep[] {
    const keeps = this.#keepsOn.get(node);
    if (!keeps || this.claimsOn(node).some((claim) => claim.contender === contender)) return [];
    const own = this.all.findIndex((keep) => keep.contender === contender);
    return keeps.filter(
      (keep) => (own < 0 || this.all.indexOf(keep) < own) && this.binds(keep, contender.unit),
    );
  }

  /** What the node will offer once its stops are over, less the claims that come before the contender. */
  unclaimed(contender: Contender, berth: Berth): Tally {
    const room = roomSoon(berth);
    for (const claim of this.claimsOn(berth.node)) {
      if (claim.contender === contender) break;
      if (claim.contender.unit.rule.priority >= contender.unit.rule.priority)
        subtract(room, claim.needs.get(berth) ?? new Map());
    }
    return room;
  }

  /** As much of `room` as the keeps on the node let the contender have. */
  allow(contender: Contender, { node }: Berth, room: Resources): Resources {
    if (!this.#keepsOn.has(node)) return room;
    return this.binding(contender, node).reduce(
      (left, { spare }) => capped(left, spare.get(node) ?? left),
      room,
    );
  }

  /** What the contender may take on the node now. */
  roomFor(contender: Contender, berth: Berth): Resources {
    const room = this.#claimsOn.has(berth.node)
      ? capped(berth.free, this.unclaimed(contender, berth))
      : berth.free;
    return this.allow(contender, berth, room);
  }

  /** The nodes on which these keeps may let in what the earlier ones kept out. */
  *loosenedSince(earlier: Keeps): Generator<Node> {
    for (const [contender, { needs }] of earlier.claims)
      if (!this.claims.has(contender)) for (const { node } of needs.keys()) yield node;
    for (const old of earlier.all) {
      for (const [node, spare] of old.spare) {
        const isAsStrict = (keep: Keep): boolean =>
          keep.contender.unit.rule.priority === old.contender.unit.rule.priority &&
          keep.basis === old.basis &&
          keep.startMs - this.nowMs <= old.startMs - earlier.nowMs &&
          fitsIn(keep.spare.get(node) ?? spare, spare);
        if (!this.on(node).some(isAsStrict)) yield node;
      }
    }
  }
}
