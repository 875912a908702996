import { getHeapStatistics, setFlagsFromString } from "node:v8";

/** Left alone, V8 lets garbage pile up to three times what is live before it collects. */
const GROWING_PERCENT = { usual: 60, large: 30 };
const LARGE_HEAP_BYTES = 200e6;
const REVIEW_MS = 5_000;

function limitGarbage(): void {
  const isLarge = getHeapStatistics().used_heap_size > LARGE_HEAP_BYTES;
  setFlagsFromString(`--heap-growing-percent=${isLarge ? GROWING_PERCENT.large : GROWING_PERCENT.usual}`);
}

/** Sets the garbage collector for a server, whose state may grow to hundreds of megabytes. */
export function tuneHeap(): void {
  limitGarbage();
  setInterval(limitGarbage, REVIEW_MS).unref();
  // After a flood of submits V8 would make every event in its old space, where each keeps its young parts alive.
  setFlagsFromString("--no-allocation-site-pretenuring");
}
