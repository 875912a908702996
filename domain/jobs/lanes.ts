import { arrayOf, gangOf, type Job, type Lane, type LaneKey, membersOf } from "./state.js";

export type Place = Pick<Job, "priority" | "sequence">;

/** The order within a priority class: the lower priority number, then the earlier submission. */
export function compareInClass(a: Place, b: Place): number {
  return a.priority - b.priority || a.sequence - b.sequence;
}

function put(heap: Job[], job: Job, index: number): void {
  heap[index] = job;
  job.heapIndex = index;
}

/** Puts the job at the hole, or as far above or below it as its order needs. */
function sift(heap: Job[], job: Job, hole: number): void {
  let index = hole;
  for (let parent = heap[(index - 1) >> 1]; parent && compareInClass(job, parent) < 0; ) {
    const above = parent.heapIndex;
    put(heap, parent, index);
    index = above;
    parent = heap[(index - 1) >> 1];
  }
  for (;;) {
    const [left, right] = [heap[2 * index + 1], heap[2 * index + 2]];
    const child = left && right && compareInClass(right, left) < 0 ? right : left;
    if (!child || compareInClass(job, child) <= 0) break;
    const below = child.heapIndex;
    put(heap, child, index);
    index = below;
  }
  put(heap, job, index);
}

/** The members of an array may be unlike, and one that cannot start must not hold up the rest. */
function laneKey(job: Job): LaneKey {
  const array = arrayOf(job);
  return array ? `${job.set.name}\0${array.id}\0${job.shape.key}` : (gangOf(job) ?? job.shape);
}

export function laneOf(job: Job): Lane | undefined {
  return job.set.queue.lanes.get(laneKey(job));
}

export function leaveLane(job: Job): void {
  const lane = job.heapIndex < 0 ? undefined : laneOf(job);
  const last = lane?.heap.pop();
  if (!lane || !last) return;
  if (last !== job) sift(lane.heap, last, job.heapIndex);
  job.heapIndex = -1;
  if (lane.heap.length === 0) lane.queue.lanes.delete(laneKey(job));
}

function isReady(job: Job): boolean {
  return job.waitingFor === 0 && !job.fate && !job.run && !job.shape.pulled;
}

/** Puts the job, or its gang, in a lane if nothing but room and shares can hold it back. */
export function joinLaneIfReady(job: Job): void {
  const gang = gangOf(job);
  const members = membersOf(job);
  const [first] = members;
  if (gang && (gang.closed || members.length < gang.size)) return;
  if (!first || first.heapIndex >= 0 || !members.every(isReady)) return;
  const { queue } = first.set;
  const lane = laneOf(first) ?? { queue, heap: [] };
  queue.lanes.set(laneKey(first), lane);
  sift(lane.heap, first, lane.heap.length);
}
