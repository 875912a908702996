import { amountOf, type Resources } from "../../capacity/resources.js";
import type { QueueState } from "../../jobs/state.js";
import type { Unit } from "./unit.js";

/** The largest fraction that is held of any resource. */
export function dominantShare(held: Resources, total: Resources): number {
  let share = 0;
  for (const [name, millis] of held) {
    const all = amountOf(total, name);
    if (all > 0n) share = Math.max(share, Number(millis) / Number(all));
  }
  return share;
}

/** A queue's dominant share, weighted. Equal costs are fair. */
export function costOf(queue: QueueState, held: Resources, total: Resources): number {
  return dominantShare(held, total) * queue.config.priorityFactor;
}

/**
 * The queue with the lowest turn goes next. Counting half a job (`grain`, as a share) rounds each queue's part
 * to the nearest job, where the bare cost would favour light weights. One that holds nothing goes first.
 */
export function turnOf(queue: QueueState, held: Resources, total: Resources, grain: number): number {
  const share = dominantShare(held, total);
  return share === 0 ? 0 : (share + grain / 2) * queue.config.priorityFactor;
}

export interface Limit {
  readonly resource: string;
  readonly fraction: number;
  readonly allowed: bigint;
  readonly held: bigint;
  /** Empty for a limit on the whole queue. */
  readonly priorityClass: string;
}

const PARTS = 1_000_000_000n;
const NOTHING: Resources = new Map();

/** The first of the queue's limits that taking `wanted` would pass. */
export function limitPassed(
  { config, held, heldByClass }: QueueState,
  wanted: Resources,
  priorityClass: string,
  total: Resources,
): Limit | undefined {
  const check = (
    fractions: Record<string, number>,
    holding: Resources,
    className: string,
  ): Limit | undefined => {
    for (const [resource, fraction] of Object.entries(fractions)) {
      const allowed = (amountOf(total, resource) * BigInt(Math.round(fraction * Number(PARTS)))) / PARTS;
      const [asked, has] = [amountOf(wanted, resource), amountOf(holding, resource)];
      if (asked > 0n && has + asked > allowed)
        return { resource, fraction, allowed, held: has, priorityClass: className };
    }
    return undefined;
  };
  const ofClass = config.classLimits[priorityClass]?.fractions;
  return (
    check(config.resourceLimits, held, "") ??
    (ofClass && check(ofClass, heldByClass.get(priorityClass) ?? NOTHING, priorityClass))
  );
}

/** Jobs inside a reservation use what the queue has been granted already. */
export function limitOn(unit: Unit, total: Resources): Limit | undefined {
  if (unit.shape.reservation !== "") return undefined;
  return limitPassed(unit.queue, unit.total, unit.shape.priorityClass, total);
}
