import { setTimeout as sleep } from "node:timers/promises";
import type { Transport } from "@connectrpc/connect";
import { Endpoint } from "../../client/endpoint.js";
import type { Delivery, Dispatcher } from "../../effects/tf-data/dispatcher.js";
import type { Logger } from "../../support/logger.js";

const PUSH_TIMEOUT_MS = 10_000;
/** One worker that does not answer holds a trainer up for no longer than this. */
const WAIT_MS = 3_000;
const PUSHES_AT_ONCE = 256;
const HOST_AND_PORT = /^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i;

export type ProcessTask = (transport: Transport, task: Delivery, timeoutMs: number) => Promise<unknown>;

/** Hands new tasks to their workers. One that is missed gets its task at its next heartbeat. */
export async function pushTasks(
  dispatcher: Dispatcher,
  tasks: readonly Delivery[],
  processTask: ProcessTask,
  logger: Logger,
): Promise<void> {
  const queue = tasks.filter(({ workerAddress }) => HOST_AND_PORT.test(workerAddress)).values();
  async function drain(): Promise<void> {
    for (const task of queue) {
      let endpoint: Endpoint | undefined;
      try {
        endpoint = new Endpoint(`http://${task.workerAddress}`);
        await endpoint.open();
        // Both before and after: a push that fails may have arrived, and one that is slow may cross a heartbeat.
        dispatcher.handOver(task.taskId);
        await processTask(endpoint.transport, task, PUSH_TIMEOUT_MS);
        dispatcher.handOver(task.taskId);
      } catch (error) {
        logger.warn({ worker: task.workerAddress, reason: String(error) }, "could not push a tf.data task");
      } finally {
        endpoint?.close();
      }
    }
  }
  const pushed = Promise.all(Array.from({ length: Math.min(tasks.length, PUSHES_AT_ONCE) }, drain));
  await Promise.race([pushed, sleep(WAIT_MS, undefined, { ref: false })]);
}
