import { bisect } from "../sorted.js";
import { noteChange } from "./changes.js";
import { arrayOf, gangOf, type HeapKey, type Job, membersOf, type ReadyHeap } from "./state.js";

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
function heapKey(job: Job): HeapKey {
  if (job.kept) return job;
  const array = arrayOf(job);
  return array ? `${job.set.name}\0${array.id}\0${job.shape.key}` : (gangOf(job) ?? job.shape);
}

export function heapOf(job: Job): ReadyHeap | undefined {
  return job.set.queue.heaps.get(heapKey(job));
}

export function leaveHeap(job: Job): void {
  const heap = job.heapIndex < 0 ? undefined : heapOf(job);
  const last = heap?.jobs.pop();
  if (!heap || !last) return;
  if (last !== job) sift(heap.jobs, last, job.heapIndex);
  job.heapIndex = -1;
  job.account.ready--;
  noteChange(heap.queue, heap);
  if (heap.jobs.length === 0) heap.queue.heaps.delete(heapKey(job));
}

function isReady(job: Job): boolean {
  if (job.heldBy !== undefined || job.beginMs) return false;
  return (
    job.waitingFor === 0 && !job.fate && !job.run && !job.isAside && !job.isDeferred && !job.shape.pulled
  );
}

/** Puts the job, or its gang, in a heap if nothing but room and shares can hold it back. */
export function joinHeapIfReady(job: Job): void {
  const gang = gangOf(job);
  const members = membersOf(job);
  const [first] = members;
  if (gang && (gang.closed || members.length < gang.size)) return;
  if (!first || first.heapIndex >= 0 || !members.every(isReady)) return;
  const { queue } = first.set;
  const heap = heapOf(first) ?? { queue, jobs: [] };
  queue.heaps.set(heapKey(first), heap);
  sift(heap.jobs, first, heap.jobs.length);
  first.account.ready++;
  // The account's last change is the job's submission, or the end of the run that it waited for.
  if (!first.kept) first.readyMs = first.account.atMs;
  noteChange(queue, heap);
}

/** The first jobs of the heap that `job` is in, in order. */
export function inHeapOrder(job: Job, count: number): Job[] {
  const heap = heapOf(job)?.jobs ?? [];
  const found: Job[] = [];
  // The next job is always a child of one that has been taken. The least is last.
  const frontier = heap.slice(0, 1);
  for (let next = frontier.pop(); next && found.length < count; next = frontier.pop()) {
    found.push(next);
    for (const child of heap.slice(2 * next.heapIndex + 1, 2 * next.heapIndex + 3))
      frontier.splice(
        bisect(frontier, child, (a, b) => compareInClass(b, a)),
        0,
        child,
      );
  }
  return found;
}
