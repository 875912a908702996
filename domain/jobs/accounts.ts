import type { Resources, Tally } from "../capacity/resources.js";

export const USAGE_HALF_LIFE_MS = 7 * 24 * 3_600_000;
const RUNS_REMEMBERED = 4;
const LEAST_ESTIMATE_MS = 60_000;

/** What a queue, or an owner in a queue, holds now and has used before. */
export interface Ledger {
  readonly held: Tally;
  /** The mean of `held` until `atMs`, in thousandths. A moment's weight halves with each half-life. */
  readonly used: Map<string, number>;
  atMs: number;
}

/** One owner in one queue. It outlasts the owner's jobs. */
export interface Account extends Ledger {
  readonly owner: string;
  /** How many of its jobs and gangs are in heaps. */
  ready: number;
  /** The lengths of its latest runs that had no time limit and succeeded. */
  readonly runsMs: number[];
}

export function newAccount(owner: string): Account {
  return { owner, held: new Map(), used: new Map(), atMs: 0, ready: 0, runsMs: [] };
}

export function accountOf({ accounts }: { accounts: Map<string, Account> }, owner: string): Account {
  const known = accounts.get(owner);
  if (known) return known;
  const account = newAccount(owner);
  accounts.set(owner, account);
  return account;
}

/** The weight that is left to all that came before `atMs`. */
export function decay({ atMs }: Ledger, nowMs: number): number {
  return nowMs > atMs ? 2 ** ((atMs - nowMs) / USAGE_HALF_LIFE_MS) : 1;
}

/** Brings `used` up to date. It must come before every change of `held`. */
export function accrue(ledger: Ledger, nowMs: number): void {
  if (nowMs === ledger.atMs) return;
  const { held, used } = ledger;
  const left = decay(ledger, nowMs);
  for (const [name, mean] of used) used.set(name, mean * left);
  for (const [name, millis] of held) used.set(name, (used.get(name) ?? 0) + Number(millis) * (1 - left));
  ledger.atMs = nowMs;
}

export type Change = (tally: Tally, resources: Resources) => void;

/** Adds to, or takes from, what a queue and one of its accounts hold. */
export function charge(
  queue: Ledger & { readonly heldByClass: Map<string, Tally> },
  account: Account,
  priorityClass: string,
  amount: Resources,
  change: Change,
  nowMs: number,
): void {
  for (const ledger of [queue, account]) {
    accrue(ledger, nowMs);
    change(ledger.held, amount);
  }
  const ofClass = queue.heldByClass.get(priorityClass) ?? new Map();
  change(ofClass, amount);
  if (ofClass.size === 0) queue.heldByClass.delete(priorityClass);
  else queue.heldByClass.set(priorityClass, ofClass);
}

/** Takes back the usage of an amount that was still charged for `lateMs` after its pod had ended. */
export function refund(ledger: Ledger, amount: Resources, lateMs: number): void {
  const weight = 1 - 2 ** (-lateMs / USAGE_HALF_LIFE_MS);
  for (const [name, millis] of amount)
    ledger.used.set(name, Math.max(0, (ledger.used.get(name) ?? 0) - Number(millis) * weight));
}

export function rememberRun({ runsMs }: Account, lengthMs: number): void {
  if (runsMs.push(lengthMs) > RUNS_REMEMBERED) runsMs.shift();
}

/** How long the owner's next run with no time limit should last, erring on the long side. 0 if nothing tells. */
export function expectedRunMs({ runsMs }: Account): number {
  return runsMs.length < 2 ? 0 : Math.max(LEAST_ESTIMATE_MS, ...runsMs);
}
