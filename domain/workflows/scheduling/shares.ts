import { amountOf, type Resources } from "../../capacity/resources.js";
import { decay, type Ledger } from "../../jobs/accounts.js";
import { type Excess, excessOf } from "../../jobs/limits.js";
import type { QueueState } from "../../jobs/state.js";

/** The largest fraction that is held of any resource. */
export function dominantShare(held: ReadonlyMap<string, bigint | number>, total: Resources): number {
  let share = 0;
  for (const [name, millis] of held) {
    const all = amountOf(total, name);
    if (all > 0n) share = Math.max(share, Number(millis) / Number(all));
  }
  return share;
}

/** A ledger's dominant shares: of what it holds, and of what it had used at its last change. */
export interface Standing {
  readonly ledger: Ledger;
  readonly held: number;
  readonly used: number;
}

export function standingOf(ledger: Ledger, total: Resources): Standing {
  return { ledger, held: dominantShare(ledger.held, total), used: dominantShare(ledger.used, total) };
}

/** The mean share that has been held, with a moment's weight halved every week. */
export function usageOf({ ledger, held, used }: Standing, nowMs: number): number {
  return held + (used - held) * decay(ledger, nowMs);
}

/** A queue's dominant share, weighted. Equal costs are fair. */
export function costOf(queue: QueueState, held: Resources, total: Resources): number {
  return dominantShare(held, total) * queue.config.priorityFactor;
}

/**
 * The queue with the lowest turn goes next. Counting half a job (`grain`, as a share) rounds each queue's part
 * to the nearest job, where the bare cost would favour light weights.
 */
export function queueTurn({ config }: QueueState, share: number, grain: number, usage = 0): number {
  return (usage + (share === 0 ? 0 : share + grain / 2)) * config.priorityFactor;
}

/** Among a queue's owners, what is held now counts as the usage that it would add in about five hours. */
const HELD_WEIGHT = 1 / 50;

/** In a queue, the owner with the lowest turn goes next. */
export function ownerTurn(standing: Standing, nowMs: number): number {
  return usageOf(standing, nowMs) + HELD_WEIGHT * standing.held;
}

/** Each queue's weight, as a fraction of the weights of them all. */
export function fairShares(
  working: readonly Pick<QueueState["config"], "name" | "priorityFactor">[],
): Map<string, number> {
  const total = working.reduce((sum, { priorityFactor }) => sum + 1 / priorityFactor, 0);
  return new Map(working.map(({ name, priorityFactor }) => [name, 1 / priorityFactor / total]));
}

/** The first of the limits on a whole queue that a reservation would pass. */
export function limitPassed(
  { config, held }: QueueState,
  wanted: Resources,
  total: Resources,
): Excess | undefined {
  return excessOf(config, wanted, total, ({ scope, resource }) =>
    scope === "queue" ? amountOf(held, resource) : undefined,
  );
}
