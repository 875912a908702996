import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Refusal } from "../../domain/refusal.js";
import { ignore } from "./async.js";
import type { Outcome, Task } from "./offload-worker.js";

/** A thread takes some tenths of a second to start, and then holds much memory. */
const IDLE_MS = 10_000;

let turn: Promise<unknown> = Promise.resolve();
let idle: { readonly worker: Worker; readonly timer: NodeJS.Timeout } | undefined;

async function run(task: Task, handedOver: ArrayBuffer[]): Promise<unknown> {
  const worker = idle?.worker ?? new Worker(new URL("./offload-worker.js", import.meta.url));
  clearTimeout(idle?.timer);
  idle = undefined;
  worker.postMessage(task, handedOver);
  const answer = once(worker, "message");
  worker.unref();
  // A throw ends the thread, and is thrown here.
  const [outcome] = (await answer) as [Outcome];
  const retire = (): void => {
    idle = undefined;
    void worker.terminate();
  };
  idle = { worker, timer: setTimeout(retire, IDLE_MS).unref() };
  if ("result" in outcome) return outcome.result;
  throw new Refusal(outcome.code, outcome.problem, outcome.path);
}

/**
 * Calls a module's function in another thread, one call at a time. It is for a parser that would hold up every
 * other call. The buffers in `handedOver` are the thread's from then on.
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
