import type { Demand } from "../../capacity/filters.js";
import { holdingOn, type Offer } from "../../capacity/holding.js";
import { add, amountOf, type Resources, type Tally } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { ClassRule } from "../../jobs/classes.js";
import type { Job } from "../../jobs/state.js";
import type { Home } from "./unit.js";
import { type Vector, vectorOf } from "./vector.js";

/** A resource that only the scheduler knows: a pod takes one, and an exclusive pod takes them all. */
export const SLOTS = "pod slots";
const ONE_SLOT = 1000n;
const SLOTS_BY_DEFAULT = 1_000_000;

/** What a run with no time limit and no history is taken to last. */
const BLIND_GUESS_MS = 3_600_000;

/** What nodes of one size have in common. */
export class Size {
  /** With its slots. */
  readonly total: Resources;
  readonly vector: Vector;
  readonly #needs = new WeakMap<Demand, Resources>();

  constructor(private readonly offer: Offer) {
    const { maxPods = SLOTS_BY_DEFAULT } = offer.spec;
    this.total = new Map(offer.total).set(SLOTS, BigInt(maxPods) * ONE_SLOT);
    this.vector = vectorOf(offer.total);
  }

  /** What the pod would hold, with its slots. */
  needOf(demand: Demand): Resources {
    const known = this.#needs.get(demand);
    if (known) return known;
    const need = new Map(holdingOn(this.offer, demand)).set(SLOTS, this.slotsOf(demand));
    this.#needs.set(demand, need);
    return need;
  }

  slotsOf(demand: Demand | undefined): bigint {
    return (demand?.exclusive && amountOf(this.total, SLOTS)) || ONE_SLOT;
  }
}

/** A pod on a node. */
export interface Tenant {
  /** Undefined for one that was started only on paper. */
  readonly job: Job | undefined;
  readonly home: Home;
  readonly priorityClass: string;
  /** It is inside a reservation, which is charged in its place. */
  readonly reserved: boolean;
  readonly rule: ClassRule;
  readonly held: Resources;
  readonly slots: bigint;
  readonly startMs: number;
  /** By its time limit, or its stop, and its grace period; infinite with neither. */
  readonly untilMs: number;
  readonly graceMs: number;
  /** From its owner's earlier runs; 0 if nothing tells. */
  readonly expectedMs: number;
  /** It has been asked to stop. */
  readonly leaving: boolean;
}

export function giveBack(room: Tally, { held, slots }: Tenant): void {
  add(room, held);
  room.set(SLOTS, amountOf(room, SLOTS) + slots);
}

/** When a pod should end. One with no limit that outlasts its estimate is given as long again, and so on. */
export function expectedEndMs({ startMs, untilMs, expectedMs }: Tenant, nowMs: number): number {
  if (untilMs < Infinity) return untilMs;
  let lengthMs = expectedMs || BLIND_GUESS_MS;
  while (startMs + lengthMs <= nowMs) lengthMs *= 2;
  return startMs + lengthMs;
}

/** The room that a node will have from some time on, if nothing else starts there. */
export interface Moment {
  readonly atMs: number;
  readonly room: Resources;
  readonly vector: Vector;
  /** It rests on a pod that has no history, or has outlasted it. */
  readonly blind: boolean;
}

interface Timeline {
  readonly rank: number;
  readonly validUntilMs: number;
  readonly moments: readonly [Moment, ...Moment[]];
}

/** A node as the scheduler sees it. It never changes: a new one takes its place. */
export class Berth implements Vector {
  readonly cpu: number;
  readonly memory: number;
  readonly gpus: number;
  readonly hasUnlimited: boolean;
  readonly hasPreemptible: boolean;
  readonly #timelines: (Timeline | undefined)[] = [];

  constructor(
    readonly node: Node,
    /** Its place in the order in which the nodes joined. */
    readonly serial: number,
    readonly version: number,
    readonly size: Size,
    /** With its slots. */
    readonly free: Resources,
    readonly tenants: readonly Tenant[],
  ) {
    ({ cpu: this.cpu, memory: this.memory, gpus: this.gpus } = vectorOf(free));
    this.hasUnlimited = tenants.some(({ untilMs }) => untilMs === Infinity);
    this.hasPreemptible = tenants.some(({ rule }) => rule.preemptible);
  }

  with(free: Resources, tenants: readonly Tenant[]): Berth {
    return new Berth(this.node, this.serial, this.version, this.size, free, tenants);
  }

  /**
   * The room for a job that may preempt the classes below `rank`: first at once, then as each pod ends.
   * With `guessAtMs`, the pods with no time limit end too, when they are expected to at that time.
   */
  timeline(rank: number, guessAtMs?: number): Timeline["moments"] {
    const slot = guessAtMs === undefined ? 0 : 1;
    const known = this.#timelines[slot];
    if (known?.rank === rank && (guessAtMs ?? 0) < known.validUntilMs) return known.moments;
    const room = new Map(this.free);
    const ends: [number, Tenant][] = [];
    for (const tenant of this.tenants) {
      if (tenant.leaving || tenant.rule.priority < rank) giveBack(room, tenant);
      else ends.push([guessAtMs === undefined ? tenant.untilMs : expectedEndMs(tenant, guessAtMs), tenant]);
    }
    const moments: [Moment, ...Moment[]] = [
      { atMs: -Infinity, room: new Map(room), vector: vectorOf(room), blind: false },
    ];
    let [blind, validUntilMs] = [false, Infinity];
    for (const [atMs, tenant] of ends.filter(([atMs]) => atMs < Infinity).sort(([a], [b]) => a - b)) {
      if (tenant.untilMs === Infinity) {
        blind ||= atMs !== tenant.startMs + tenant.expectedMs;
        validUntilMs = Math.min(validUntilMs, atMs);
      }
      giveBack(room, tenant);
      moments.push({ atMs, room: new Map(room), vector: vectorOf(room), blind });
    }
    this.#timelines[slot] = { rank, validUntilMs, moments };
    return moments;
  }
}

/** Best fit: nodes with no GPUs come first, then those with the least that is free. */
export function compareFit(a: Berth, b: Berth): number {
  return (
    Math.sign(a.size.vector.gpus) - Math.sign(b.size.vector.gpus) ||
    a.gpus - b.gpus ||
    a.cpu - b.cpu ||
    a.memory - b.memory ||
    a.serial - b.serial
  );
}

/** Nodes that are interchangeable for most jobs. Room is kept for one waiting job on each kind. */
export function kindOf({ node, size: { vector } }: Berth): string {
  return `${node.cluster}/${node.reservation}/${vector.gpus}/${vector.cpu}`;
}
