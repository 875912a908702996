import { setTimeout as sleep } from "node:timers/promises";

const SLICE_MS = 5;
/** A call takes several turns of the event loop. So that it does not meet a step this long in each, a rest follows one. */
const LONG_STEP_MS = 30;
const REST_MS = 15;

const waiting: (() => void)[] = [];
/** In this turn of the event loop, of which a process has one. */
let spentMs: number | undefined;

function runWaiting(): void {
  if (spentMs === undefined) {
    spentMs = 0;
    setImmediate(() => {
      spentMs = undefined;
      if (waiting.length > 0) runWaiting();
    });
  }
  while (waiting.length > 0 && spentMs < SLICE_MS) {
    const startMs = performance.now();
    waiting.shift()?.();
    spentMs += performance.now() - startMs;
  }
}

/**
 * Reads that waited for the same commit would all run at once: their answers would all be in memory together,
 * and no other call would be heard meanwhile. Paced ones run for a slice, and then let the event loop turn.
 */
export function paced<Result>(read: () => Result): Promise<Result> {
  return new Promise((resolve, reject) => {
    waiting.push(() => {
      try {
        resolve(read());
      } catch (error) {
        reject(error);
      }
    });
    runWaiting();
  });
}

/** Takes the steps to their end, and other calls are heard between them. */
export async function pacedSteps<Result>(steps: Iterator<unknown, Result>): Promise<Result> {
  for (;;) {
    const { last, tookMs } = await paced(() => {
      const startMs = performance.now();
      let step = steps.next();
      while (!step.done && performance.now() - startMs < SLICE_MS) step = steps.next();
      return { last: step, tookMs: performance.now() - startMs };
    });
    if (last.done) return last.value;
    if (tookMs > LONG_STEP_MS) await sleep(REST_MS);
  }
}

/** Like `map`, but other calls are heard meanwhile. */
export function pacedMap<Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Result,
): Promise<Result[]> {
  function* steps(): Generator<unknown, Result[]> {
    const results: Result[] = [];
    for (const item of items) yield results.push(read(item));
    return results;
  }
  return pacedSteps(steps());
}
