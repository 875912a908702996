import type { Core } from "../engine/core.js";

const SLICE_MS = 5;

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

/** Like `map`, but other calls are heard meanwhile. */
export async function pacedMap<Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  while (results.length < items.length) {
    await paced(() => {
      const untilMs = performance.now() + SLICE_MS;
      do results.push(read(items[results.length] as Item));
      while (results.length < items.length && performance.now() < untilMs);
    });
  }
  return results;
}

export function pacedQueries({ query, views }: Core): Core["query"] {
  return async (read) => {
    await query(() => undefined);
    return paced(() => views.snapshot(read));
  };
}
