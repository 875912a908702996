import type { HandlerContext } from "@connectrpc/connect";
import { DEFAULT_CLASS } from "../../../domain/jobs/classes.js";
import { cordonQueue } from "../../../domain/jobs/queues.js";
import type { Job } from "../../../domain/jobs/state.js";
import { cancel, preempt, type Selection } from "../../../domain/jobs/steer.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { type QueuePreemptRequest, QueueService } from "../../../gen/armada/queue_pb.js";
import type { Core } from "../../engine/core.js";
import { POOL } from "../../formats/armada/queue.js";
import { steerJobs } from "../../operations/steer.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { required } from "./common.js";
import { QUEUE_ACCESS, queueHandlers } from "./queues.js";
import { inStates } from "./translate/state.js";

type Wanted = Pick<QueuePreemptRequest, "name" | "priorityClasses" | "pools">;

function onQueue({ name, priorityClasses, pools }: Wanted, also: (job: Job) => boolean): Selection {
  const other = pools.find((pool) => pool !== POOL);
  if (other !== undefined)
    throw invalid("pools", `there is no pool ${quoted(other)}; Muster has one, "${POOL}"`);
  // To Armada's users, a job that names no class has "armada-default".
  const classes = priorityClasses.flatMap((each) =>
    each === "armada-default" ? [each, DEFAULT_CLASS] : each,
  );
  return {
    queue: required(name, "name"),
    only: (job) => also(job) && (classes.length === 0 || classes.includes(job.shape.priorityClass)),
  };
}

export function queueService(core: Core): Service {
  const cordon =
    (cordoned: boolean) =>
    async ({ name }: { name: string }, context: HandlerContext): Promise<object> => {
      await core.engine.execute(callerOf(context), ({ jobs }, { caller }) =>
        cordonQueue(jobs, caller, name, cordoned),
      );
      return {};
    };
  return service(
    QueueService,
    {
      ...QUEUE_ACCESS,
      cordonQueue: "admin",
      uncordonQueue: "admin",
      cancelOnQueue: "user",
      preemptOnQueue: "user",
    },
    {
      ...queueHandlers(core),
      cordonQueue: cordon(true),
      uncordonQueue: cordon(false),
      async cancelOnQueue(request, context) {
        await steerJobs(
          core,
          callerOf(context),
          onQueue(request, inStates(request.jobStates, "jobStates")),
          cancel(""),
        );
        return {};
      },
      async preemptOnQueue(request, context) {
        await steerJobs(
          core,
          callerOf(context),
          onQueue(request, ({ run }) => run !== undefined),
          preempt(""),
        );
        return {};
      },
    },
    { queries: ["getQueue", "getQueues"] },
  );
}
