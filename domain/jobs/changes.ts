// Tells the scheduler's cache what to read again. It is beside the state, which must not depend on who reads it.
import type { Account } from "./accounts.js";
import type { QueueState, ReadyHeap } from "./state.js";

type Change = ReadyHeap | Account;

/** A reader that falls this far behind reads the whole queue again. */
const MAX_CHANGES = 50_000;
const NONE: ReadonlySet<Change> = new Set();

const pending = new WeakMap<QueueState, Set<Change>>();

export function noteChange(queue: QueueState, change: Change): void {
  if ((pending.get(queue)?.add(change).size ?? 0) > MAX_CHANGES) pending.delete(queue);
}

/** The queue's heaps and accounts that have changed since the last call. Undefined if any may have. */
export function takeChanges(queue: QueueState): ReadonlySet<Change> | undefined {
  const changes = pending.get(queue);
  if (changes?.size === 0) return NONE;
  pending.set(queue, new Set());
  return changes;
}
