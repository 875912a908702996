import { classRule } from "../../jobs/classes.js";
import { compareInClass } from "../../jobs/lanes.js";
import type { Job, Lane, QueueState } from "../../jobs/state.js";
import type { State } from "../state.js";
import { dominantShare, turnOf } from "./shares.js";

interface Contender {
  readonly queue: QueueState;
  /** The lanes still in play, the next to go last. */
  readonly lanes: Lane[];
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
 * Yields the first job of each lane, in the order in which they deserve room: by priority class, then
 * from the queue with the lowest weighted dominant share. A lane comes again if its job has left it.
 */
export function* inFairOrder(state: State): Generator<[Lane, Job]> {
  const head = (lane: Lane | undefined): Job => lane?.heap[0] as Job;
  const byHead = (a: Lane, b: Lane): number => compareInQueue(state, head(a), head(b));
  const byDesert = (a: Contender, b: Contender): number =>
    b.rank - a.rank || a.turn - b.turn || a.sequence - b.sequence;
  const waiting = [...state.jobs.queues.values()]
    .filter(({ config, lanes }) => !config.cordoned && lanes.size > 0)
    .map((queue) => ({
      queue,
      lanes: [...queue.lanes.values()].sort((a, b) => byHead(b, a)),
      turn: 0,
      rank: 0,
      sequence: 0,
    }));
  // The smallest of the next jobs, so that a large one is not put back for its size.
  const grain = waiting.reduce(
    (least, { lanes }) =>
      Math.min(least, dominantShare(head(lanes.at(-1)).shape.total, state.capacity.total)),
    1,
  );
  const contenders: Contender[] = [];
  const enter = (contender: Contender): void => {
    if (contender.lanes.length === 0) return;
    const { shape, sequence } = head(contender.lanes.at(-1));
    contender.rank = classRule(state.jobs.classes, shape.priorityClass).priority;
    contender.sequence = sequence;
    contender.turn = turnOf(contender.queue, contender.queue.held, state.capacity.total, grain);
    insert(contenders, contender, byDesert);
  };

  for (const contender of waiting) enter(contender);
  for (let next = contenders.pop(); next; next = contenders.pop()) {
    const lane = next.lanes.pop() as Lane;
    const job = head(lane);
    yield [lane, job];
    if (lane.heap.length > 0 && head(lane) !== job) insert(next.lanes, lane, byHead);
    enter(next);
  }
}
