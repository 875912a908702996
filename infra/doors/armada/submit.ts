import type { ServiceImpl } from "@connectrpc/connect";
import { requireVerb } from "../../../domain/access/permissions.js";
import { cancel, preempt, reprioritize, type Selection } from "../../../domain/jobs/steer.js";
import { invalid } from "../../../domain/refusal.js";
import { type JobSubmitRequest, Submit } from "../../../gen/armada/submit_pb.js";
import { countJobsBySet, findJob, isJobNumber } from "../../../projections/queries/jobs.js";
import { findQueue } from "../../../projections/queries/queues.js";
import type { Core } from "../../engine/core.js";
import { toNewJob } from "../../formats/armada/job.js";
import { armadaJobPath } from "../../formats/armada/paths.js";
import { steerJobs } from "../../operations/steer.js";
import { submit } from "../../operations/submit.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { pacedMap } from "../../support/pacing.js";
import { renaming, required, serving } from "./common.js";
import { QUEUE_ACCESS, queueHandlers } from "./queues.js";
import { inStates } from "./translate/state.js";

type Handlers = ServiceImpl<typeof Submit>;

function itemPath({ jobRequestItems }: JobSubmitRequest, path: string): string {
  const [, index, field = ""] = /^jobs\[(\d+)\](.*)$/s.exec(path) ?? [];
  const item = jobRequestItems[Number(index)];
  return item
    ? armadaJobPath(item, `jobRequestItems[${index}]`, field)
    : path.replace(/^jobs$/, "jobRequestItems");
}

function submitJobs(core: Core): Handlers["submitJobs"] {
  return async (request, context) => {
    required(request.queue, "queue");
    required(request.jobSetId, "jobSetId");
    if (request.jobRequestItems.length === 0) throw invalid("jobRequestItems", "give at least one job");
    const jobs = await pacedMap([...request.jobRequestItems.entries()], ([index, item]) =>
      toNewJob(item, request, `jobRequestItems[${index}]`),
    );
    const submitted = await submit(core, callerOf(context), { jobs, ignoresChanges: true }).catch(
      renaming((path) => itemPath(request, path)),
    );
    return { jobResponseItems: submitted.map(({ jobId }) => ({ jobId })) };
  };
}

/** With no ids, a whole job set, and never a whole queue. */
async function selection(
  core: Core,
  jobIds: readonly string[],
  { queue, jobSetId }: { queue: string; jobSetId: string },
): Promise<Selection> {
  if (jobIds.length === 0 && (queue === "" || jobSetId === "")) {
    throw invalid(
      queue ? "jobSetId" : "queue",
      "name jobs by their ids, or by both their queue and their job set",
    );
  }
  if (jobIds.some(isJobNumber)) await core.query(() => undefined);
  const ids = await pacedMap(
    jobIds,
    (id) => (isJobNumber(id) && findJob(core.views, id)?.id) || id.toLowerCase(),
  );
  return { jobIds: ids, queue, jobSet: jobSetId };
}

/** Armada maps each job to the text of its error, which is empty for success. */
function successes(ids: readonly string[]): Record<string, string> {
  return Object.fromEntries(ids.map((id) => [id, ""]));
}

function steering(
  core: Core,
): Pick<Handlers, "cancelJobs" | "cancelJobSet" | "reprioritizeJobs" | "preemptJobs"> {
  return {
    async cancelJobs(request, context) {
      const selected = await selection(
        core,
        request.jobId ? [request.jobId, ...request.jobIds] : request.jobIds,
        request,
      );
      return { cancelledIds: await steerJobs(core, callerOf(context), selected, cancel(request.reason)) };
    },
    async cancelJobSet(request, context) {
      const only = inStates(request.filter?.states ?? [], "filter.states");
      await steerJobs(
        core,
        callerOf(context),
        { ...(await selection(core, [], request)), only },
        cancel(request.reason),
      );
      return {};
    },
    async reprioritizeJobs(request, context) {
      const selected = await selection(core, request.jobIds, request);
      const ids = await steerJobs(core, callerOf(context), selected, reprioritize(request.newPriority));
      return { reprioritizationResults: successes(ids) };
    },
    async preemptJobs(request, context) {
      if (request.jobIds.length === 0) throw invalid("jobIds", "name at least one job");
      const selected: Selection = {
        ...(await selection(core, request.jobIds, request)),
        only: ({ run }) => run !== undefined,
      };
      const ids = await steerJobs(core, callerOf(context), selected, preempt(request.reason));
      const failures = Object.fromEntries(selected.jobIds?.map((id) => [id, "the job is not running"]) ?? []);
      return { preemptionResults: { ...failures, ...successes(ids) } };
    },
  };
}

export function submitService(core: Core): Service {
  return service(
    Submit,
    {
      ...QUEUE_ACCESS,
      submitJobs: "user",
      cancelJobs: "user",
      cancelJobSet: "user",
      reprioritizeJobs: "user",
      preemptJobs: "user",
      getQueueInfo: "user",
      health: "public",
    },
    {
      ...queueHandlers(core),
      ...steering(core),
      submitJobs: submitJobs(core),
      getQueueInfo: ({ name }, context) =>
        core.query((views) => {
          requireVerb(callerOf(context), findQueue(views, name), "watch");
          const sets = countJobsBySet(views, name);
          const activeJobSets = sets.map(({ name, queued, active }) => ({
            name,
            queuedJobs: queued,
            leasedJobs: active,
          }));
          return { name, activeJobSets };
        }),
      health: serving,
    },
    { queries: ["getQueue", "getQueues", "getQueueInfo"] },
  );
}
