import { classRule } from "../../jobs/classes.js";
import { compareInClass } from "../../jobs/ready-heaps.js";
import type { Job, QueueState, ReadyHeap } from "../../jobs/state.js";
import type { State } from "../state.js";
import { dominantShare, turnOf } from "./shares.js";

interface Contender {
  readonly queue: QueueState;
  /** The heaps still in play, the next to go last. */
  readonly heaps: ReadyHeap[];
  turn: number;
  /** Of its next job's class. */
  rank: number;
  /** Of its next job. */
  sequence: number;
}

/** Inserts into a list that is sorted with the least last. */
function insert<Item>(sorted: Item[], item: Item, compare: (a: Item, b: Item) => number): void {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compare(sorted[middle] as Item, item) > 0) low = middle + 1;
    else high = middle;
  }
  sorted.splice(low, 0, item);
}

/** The order of jobs in one queue. */
export function compareInQueue({ jobs }: State, a: Job, b: Job): number {
  const rank = ({ shape }: Job): number => classRule(jobs.classes, shape.priorityClass).priority;
  return rank(b) - rank(a) || compareInClass(a, b);
}

/**
 * Yields the first job of each heap, in the order in which they get room: by priority class, then
 * from the queue with the lowest weighted dominant share. A heap comes again if its job has left it.
 */
export function* inFairOrder(state: State): Generator<[ReadyHeap, Job]> {
  const head = (heap: ReadyHeap | undefined): Job => heap?.jobs[0] as Job;
  const byHead = (a: ReadyHeap, b: ReadyHeap): number => compareInQueue(state, head(a), head(b));
  const byTurn = (a: Contender, b: Contender): number =>
    b.rank - a.rank || a.turn - b.turn || a.sequence - b.sequence;
  const waiting = [...state.jobs.queues.values()]
    .filter(({ config, heaps }) => !config.cordoned && heaps.size > 0)
    .map((queue) => ({
      queue,
      heaps: [...queue.heaps.values()].sort((a, b) => byHead(b, a)),
      turn: 0,
      rank: 0,
      sequence: 0,
    }));
  // The smallest of the next jobs, so that a large one is not put back for its size.
  const grain = waiting.reduce(
    (least, { heaps }) =>
      Math.min(least, dominantShare(head(heaps.at(-1)).shape.total, state.capacity.total)),
    1,
  );
  const contenders: Contender[] = [];
  const enter = (contender: Contender): void => {
    if (contender.heaps.length === 0) return;
    const { shape, sequence } = head(contender.heaps.at(-1));
    contender.rank = classRule(state.jobs.classes, shape.priorityClass).priority;
    contender.sequence = sequence;
    contender.turn = turnOf(contender.queue, contender.queue.held, state.capacity.total, grain);
    insert(contenders, contender, byTurn);
  };

  for (const contender of waiting) enter(contender);
  for (let next = contenders.pop(); next; next = contenders.pop()) {
    const heap = next.heaps.pop() as ReadyHeap;
    const job = head(heap);
    yield [heap, job];
    if (heap.jobs.length > 0 && head(heap) !== job) insert(next.heaps, heap, byHead);
    enter(next);
  }
}
