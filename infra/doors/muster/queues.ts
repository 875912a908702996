import type { HandlerContext } from "@connectrpc/connect";
import {
  cordonQueue,
  createQueue,
  deleteQueue,
  noSuchQueue,
  setPriorityClass,
  updateQueue,
} from "../../../domain/jobs/queues.js";
import { invalid } from "../../../domain/refusal.js";
import { withUsage } from "../../../domain/workflows/explaining/owners.js";
import type { Queue } from "../../../gen/muster/v1/queue_pb.js";
import { QueueService } from "../../../gen/muster/v1/queue_service_pb.js";
import { positionOf } from "../../../projections/queries/moments.js";
import { findQueue } from "../../../projections/queries/queues.js";
import { listQueueStatuses } from "../../../projections/queries/shares.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

function existingQueue(views: Views, name: string): Queue {
  const queue = findQueue(views, name);
  if (!queue) throw noSuchQueue(name);
  return queue;
}

export function queueService({ engine, query }: Core): Service {
  const put =
    (decide: typeof updateQueue) =>
    async (
      { queue, previous }: { queue?: Queue | undefined; previous?: Queue | undefined },
      context: HandlerContext,
    ): Promise<Queue> => {
      if (!queue) throw invalid("queue", "is required");
      await engine.execute(callerOf(context), ({ jobs }, { caller }) =>
        decide(jobs, caller, queue, previous),
      );
      return query((views) => findQueue(views, queue.name) ?? queue);
    };

  return service(
    QueueService,
    {
      createQueue: "admin",
      updateQueue: "admin",
      deleteQueue: "admin",
      getQueue: "user",
      listQueues: "user",
      cordonQueue: "admin",
      setPriorityClass: "admin",
      listPriorityClasses: "user",
    },
    {
      createQueue: put(createQueue),
      updateQueue: put(updateQueue),
      deleteQueue: async ({ name }, context) => ({
        existed: await engine.execute(callerOf(context), ({ jobs }, { caller }) =>
          deleteQueue(jobs, caller, name),
        ),
      }),
      async cordonQueue({ name, cordoned }, context) {
        await engine.execute(callerOf(context), ({ jobs }, { caller }) =>
          cordonQueue(jobs, caller, name, cordoned),
        );
        return query((views) => existingQueue(views, name));
      },
      async setPriorityClass({ priorityClass }, context) {
        if (!priorityClass) throw invalid("priorityClass", "is required");
        await engine.execute(callerOf(context), (_, { caller }) => setPriorityClass(caller, priorityClass));
        return priorityClass;
      },
      listPriorityClasses: () =>
        engine.read(({ jobs }) => ({
          priorityClasses: [...jobs.classes]
            .map(([name, rule]) => ({ name, ...rule }))
            .sort((a, b) => b.priority - a.priority),
        })),
      async getQueue({ name, at }, context) {
        const { queues } = await query((views) => listQueueStatuses(views, positionOf(views, at)));
        const status = queues.find(({ queue }) => queue?.name === name);
        if (!status) throw noSuchQueue(name);
        return at
          ? status
          : engine.read((state, nowMs) => withUsage(state, status, nowMs, callerOf(context)));
      },
      async listQueues({ at }) {
        const { queues, capacity } = await query((views) => listQueueStatuses(views, positionOf(views, at)));
        if (at) return { queues, capacity };
        return engine.read((state, nowMs) => ({
          queues: queues.map((each) => withUsage(state, each, nowMs)),
          capacity,
        }));
      },
    },
    { queries: ["getQueue", "listQueues", "listPriorityClasses"] },
  );
}
