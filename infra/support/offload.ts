import { Worker } from "node:worker_threads";
import { Refusal } from "../../domain/refusal.js";
import { ignore } from "./async.js";
import type { Outcome, Task } from "./offload-worker.js";

/** One at a time, since each takes a thread and much memory. */
let turn: Promise<unknown> = Promise.resolve();

function run(task: Task, transferList: ArrayBuffer[]): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const worker = new Worker(new URL("./offload-worker.js", import.meta.url));
    worker.once("error", reject).once("message", (outcome: Outcome) => {
      if ("result" in outcome) resolve(outcome.result);
      else reject(new Refusal(outcome.code, outcome.problem, outcome.path));
    });
    worker.postMessage(task, transferList);
    worker.unref();
  });
}

/**
 * Calls a module's function in a thread of its own, for a parser that would hold up every other call.
 * The thread takes some tenths of a second to start. The buffers in `handedOver` are its own from then on.
 */
export function offload<Work extends (...args: never[]) => unknown>(
  module: URL,
  name: string,
  args: Parameters<Work>,
  handedOver: ArrayBuffer[] = [],
): Promise<Awaited<ReturnType<Work>>> {
  const result = turn.then(() => run({ module: module.href, name, args }, handedOver));
  turn = result.then(ignore, ignore);
  return result as Promise<Awaited<ReturnType<Work>>>;
}
