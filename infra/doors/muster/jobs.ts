import type { Caller } from "../../../domain/access/caller.js";
import { jobFor } from "../../../domain/access/secrecy.js";
import { HOLD, RELEASE } from "../../../domain/jobs/holding.js";
import { writtenOut } from "../../../domain/jobs/like-previous.js";
import { cancel, reprioritize, type Selection, type Steering } from "../../../domain/jobs/steer.js";
import { extend, requeue } from "../../../domain/jobs/steer-runs.js";
import { Refusal } from "../../../domain/refusal.js";
import {
  type GetJobRequest,
  type Job,
  type JobSelector,
  JobService,
} from "../../../gen/muster/v1/job_service_pb.js";
import { readJob } from "../../../projections/queries/jobs.js";
import { positionOf } from "../../../projections/queries/moments.js";
import type { Views } from "../../../projections/views.js";
import type { Cell } from "../../effects/cell.js";
import { explain, explainWaits, plan } from "../../operations/explain.js";
import { getJobSet } from "../../operations/job-set.js";
import { count, listPage } from "../../operations/list-jobs.js";
import { submitWithPayloads } from "../../operations/payloads.js";
import { readOutput } from "../../operations/read-output.js";
import { retry } from "../../operations/retry.js";
import { ownerIn, resolveSelector } from "../../operations/selector.js";
import { signalJobs } from "../../operations/signal.js";
import { steerJobs } from "../../operations/steer.js";
import { watchableJob } from "../../operations/visibility.js";
import { watchJobs } from "../../operations/watch-jobs.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

function getJob(views: Views, caller: Caller, { jobId, at }: GetJobRequest): Job {
  const [row, position] = [watchableJob(views, caller, jobId), positionOf(views, at)];
  if (row.job > position) throw new Refusal("not-found", `job ${row.id} had not yet been submitted`);
  return jobFor(caller, readJob(views, row, position));
}

const NO_NOTICES = "no notice or mail will be sent: the server was started without --notify-command";

export function jobService(cell: Cell, sendsNotices: boolean): Service {
  async function selectionOf(
    caller: Caller,
    selector: JobSelector | undefined,
    everyJob = false,
  ): Promise<Selection> {
    if (everyJob && selector?.jobIds.length === 0 && selector.jobSet === "")
      return { queue: selector.queue, owner: ownerIn(selector, caller) };
    const selected = await resolveSelector(cell, caller, selector);
    return "jobs" in selected
      ? { jobIds: selected.jobs.map(({ id }) => id) }
      : { queue: selected.set.queue, jobSet: selected.set.name, owner: selected.owner };
  }

  async function steer(
    caller: Caller,
    { selector, everyJob }: { selector?: JobSelector | undefined; everyJob?: boolean },
    steering: Steering,
  ): Promise<{ jobIds: string[] }> {
    return { jobIds: await steerJobs(cell, caller, await selectionOf(caller, selector, everyJob), steering) };
  }

  return service(
    JobService,
    {
      submitJobs: "user",
      getJob: "user",
      listJobs: "user",
      countJobs: "user",
      getJobSet: "user",
      watchJobs: "user",
      cancelJobs: "user",
      reprioritizeJobs: "user",
      holdJobs: "user",
      releaseJobs: "user",
      retryJobs: "user",
      requeueJobs: "user",
      extendJobs: "user",
      signalJobs: "user",
      explainWaits: "user",
      explainJob: "user",
      planJobs: "user",
      readOutput: "user",
    },
    {
      submitJobs: async ({ jobs, queues, replaceQueues }, context) => ({
        jobs: await submitWithPayloads(cell, callerOf(context), {
          jobs: writtenOut(jobs),
          queues,
          replaceQueues,
        }),
        warning: !sendsNotices && jobs.some(({ spec }) => spec?.notify) ? NO_NOTICES : undefined,
      }),
      getJob: (request, context) => cell.query((views) => getJob(views, callerOf(context), request)),
      listJobs: (request, context) => listPage(cell, callerOf(context), request),
      countJobs: (request, context) => count(cell, callerOf(context), request, context.signal),
      getJobSet: (request, context) => getJobSet(cell, callerOf(context), request),
      async *watchJobs({ selector, untilEnded }, context) {
        const options = { selector, untilEnded, signal: context.signal };
        yield* watchJobs(cell, callerOf(context), options);
      },
      cancelJobs: (request, context) => steer(callerOf(context), request, cancel(request.reason)),
      reprioritizeJobs: (request, context) =>
        steer(callerOf(context), request, reprioritize(request.priority)),
      holdJobs: (request, context) => steer(callerOf(context), request, HOLD),
      releaseJobs: (request, context) => steer(callerOf(context), request, RELEASE),
      async requeueJobs(request, context) {
        await cell.agents.gathered();
        return steer(callerOf(context), request, requeue(request.reason));
      },
      extendJobs: (request, context) =>
        steer(callerOf(context), request, extend(request.seconds, request.add, cell.engine.clock.now())),
      async signalJobs(request, context) {
        const caller = callerOf(context);
        await cell.agents.gathered();
        return {
          jobIds: await signalJobs(cell, caller, await selectionOf(caller, request.selector), request),
        };
      },
      explainWaits: ({ jobIds }, context) => explainWaits(cell, callerOf(context), jobIds),
      retryJobs: async (request, context) => ({ jobIds: await retry(cell, callerOf(context), request) }),
      explainJob: ({ jobId }, context) => explain(cell, callerOf(context), jobId),
      planJobs: ({ jobs, queues, replaceQueues }, context) =>
        plan(cell, callerOf(context), { jobs: writtenOut(jobs), queues, replaceQueues }),
      readOutput: (request, context) => readOutput(cell, callerOf(context), request, context.signal),
    },
    { queries: ["getJob", "listJobs", "countJobs", "getJobSet", "watchJobs"] },
  );
}
