import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { createQueue, deleteQueue, noSuchQueue, updateQueue } from "../../../domain/jobs/queues.js";
import { invalid, Refusal } from "../../../domain/refusal.js";
import type { Queue, QueueList, QueueService } from "../../../gen/armada/queue_pb.js";
import { findQueue, listQueues } from "../../../projections/queries/queues.js";
import type { Core } from "../../engine/core.js";
import { armadaQueuePath } from "../../formats/armada/paths.js";
import { fromQueue, toQueue } from "../../formats/armada/queue.js";
import { callerOf } from "../../rpc/door.js";
import { renaming } from "./common.js";

const MAX_QUEUES_PER_REQUEST = 1_000;

/** The calls that Submit and QueueService both have. */
export const QUEUE_ACCESS = {
  createQueue: "admin",
  createQueues: "admin",
  updateQueue: "admin",
  updateQueues: "admin",
  deleteQueue: "admin",
  getQueue: "user",
  getQueues: "user",
} as const;

type Put = (queue: Queue, context: HandlerContext) => Promise<object>;
type Failures = {
  failedQueues: { queue: Queue; error: string }[];
};

/** Each queue succeeds or fails by itself. */
function eachOf(put: Put): (list: QueueList, context: HandlerContext) => Promise<Failures> {
  return async ({ queues }, context) => {
    if (queues.length > MAX_QUEUES_PER_REQUEST) {
      throw invalid(
        "queues",
        `${queues.length} in one request is too many; the limit is ${MAX_QUEUES_PER_REQUEST}`,
      );
    }
    const outcomes = queues.map((queue) =>
      put(queue, context).then(
        () => [],
        (error) => {
          if (!(error instanceof Refusal) || error.code === "unavailable") throw error;
          return [{ queue, error: error.message }];
        },
      ),
    );
    return { failedQueues: (await Promise.all(outcomes)).flat() };
  };
}

export function queueHandlers({
  engine,
  query,
}: Core): Pick<ServiceImpl<typeof QueueService>, keyof typeof QUEUE_ACCESS> {
  const put =
    (decide: typeof createQueue): Put =>
    async (request, context) => {
      const queue = toQueue(request);
      await engine
        .execute(callerOf(context), ({ jobs }, { caller }) => {
          // Armada's API cannot name these settings, so an update through it leaves them as they are.
          const { amountLimits, userLimits, defaultTimeSeconds, maxTimeSeconds, idleGpuSeconds } =
            jobs.queues.get(queue.name)?.config ?? queue;
          return decide(jobs, caller, {
            ...queue,
            amountLimits,
            userLimits,
            defaultTimeSeconds,
            maxTimeSeconds,
            idleGpuSeconds,
          });
        })
        .catch(renaming((path) => armadaQueuePath(path.replace(/^queue/, ""))));
      return {};
    };
  return {
    createQueue: put(createQueue),
    createQueues: eachOf(put(createQueue)),
    updateQueue: put(updateQueue),
    updateQueues: eachOf(put(updateQueue)),
    async deleteQueue({ name }, context) {
      await engine.execute(callerOf(context), ({ jobs }, { caller }) => deleteQueue(jobs, caller, name));
      return {};
    },
    async getQueue({ name }) {
      const queue = await query((views) => findQueue(views, name));
      if (!queue) throw noSuchQueue(name);
      return fromQueue(queue);
    },
    async *getQueues({ num }) {
      const queues = await query((views) => listQueues(views));
      for (const queue of queues.slice(0, num || undefined))
        yield { event: { case: "queue", value: fromQueue(queue) } };
      yield { event: { case: "end", value: {} } };
    },
  };
}
