// Loaded into a server with --import. On SIGUSR2, prints how much of its heap survives a full collection.
import { getHeapStatistics } from "node:v8";
import { isMainThread } from "node:worker_threads";

if (isMainThread) {
  process.on("SIGUSR2", () => {
    globalThis.gc();
    console.log(`live heap: ${getHeapStatistics().used_heap_size} bytes`);
  });
}
