import type { HandlerContext } from "@connectrpc/connect";
import { jobFor } from "../../../domain/access/secrecy.js";
import { invalid } from "../../../domain/refusal.js";
import { JobState } from "../../../gen/armada/job_pb.js";
import { Jobs } from "../../../gen/armada/query_pb.js";
import { eventsOfJob } from "../../../projections/queries/events.js";
import type { JobRow } from "../../../projections/queries/job-list.js";
import { listJobs } from "../../../projections/queries/job-list.js";
import { countJobs, findJob, readJob } from "../../../projections/queries/jobs.js";
import { listQueues } from "../../../projections/queries/queues.js";
import { jobOfRun } from "../../../projections/queries/runs.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { POOL } from "../../formats/armada/queue.js";
import { visibleTo, watchableJob } from "../../operations/visibility.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { pacedMap } from "../../support/pacing.js";
import { required } from "./common.js";
import { historyOf, type JobHistory } from "./histories.js";
import { toJobDetails, toRunDetails } from "./translate/details.js";
import { errorText } from "./translate/events.js";
import { jobStateOf } from "./translate/state.js";

const MAX_IDS = 500;

type Find = (views: Views, id: string) => JobRow | undefined;

type Answering = <Answer>(
  ids: readonly string[],
  context: HandlerContext,
  answer: (history: JobHistory, id: string) => Answer | undefined,
) => Promise<Record<string, Answer>>;

/** Answers for each id that names a job. The caller must be allowed to watch them all. */
function answering({ query, views }: Core, find: Find, path: string): Answering {
  return async (ids, context, answer) => {
    if (ids.length > MAX_IDS)
      throw invalid(path, `${ids.length} in one request is too many; the limit is ${MAX_IDS}`);
    await query(() => undefined);
    const answers = await pacedMap(ids, (id) => {
      const row = find(views, id.toLowerCase());
      if (!row) return [];
      watchableJob(views, callerOf(context), row.id);
      const value = answer(historyOf(eventsOfJob(views, row.job)), id.toLowerCase());
      return value === undefined ? [] : [[id, value] as const];
    });
    return Object.fromEntries(answers.flat());
  };
}

function activeQueues(views: Views): string[] {
  const counts = countJobs(views);
  return listQueues(views).flatMap(({ name }) => (counts.has(name) ? name : []));
}

export function jobsService(core: Core): Service {
  const [forJobs, forRuns] = [answering(core, findJob, "jobIds"), answering(core, jobOfRun, "runIds")];
  return service(
    Jobs,
    {
      getJobStatus: "user",
      getJobStatusUsingExternalJobUri: "user",
      getJobDetails: "user",
      getJobErrors: "user",
      getJobRunDetails: "user",
      getActiveQueues: "user",
    },
    {
      async getJobStatus({ jobIds }, context) {
        const known = await forJobs(jobIds, context, ({ job }) => jobStateOf(job));
        // Python reads an id that is left out as QUEUED.
        return { jobStates: { ...Object.fromEntries(jobIds.map((id) => [id, JobState.UNKNOWN])), ...known } };
      },
      getJobStatusUsingExternalJobUri: ({ queue, jobset, externalJobUri }, context) =>
        core.query((views) => {
          const filter = {
            queue: required(queue, "queue"),
            jobSet: required(jobset, "jobset"),
            externalUri: required(externalJobUri, "externalJobUri"),
            visibleTo: visibleTo(views, callerOf(context)),
          };
          const rows = listJobs(views, filter, MAX_IDS);
          return {
            jobStates: Object.fromEntries(rows.map((row) => [row.id, jobStateOf(readJob(views, row))])),
          };
        }),
      getJobDetails: async (request, context) => ({
        jobDetails: await forJobs(request.jobIds, context, (history) =>
          toJobDetails({ ...history, job: jobFor(callerOf(context), history.job) }, request),
        ),
      }),
      getJobErrors: async ({ jobIds }, context) => ({
        jobErrors: await forJobs(jobIds, context, ({ job }) => errorText(job)),
      }),
      getJobRunDetails: async ({ runIds }, context) => ({
        jobRunDetails: await forRuns(runIds, context, (history, id) => {
          const run = history.job.runs.find((each) => each.id === id);
          return run && toRunDetails(history, run);
        }),
      }),
      getActiveQueues: () =>
        core.query((views) => ({ activeQueuesByPool: { [POOL]: { queues: activeQueues(views) } } })),
    },
    {
      queries: [
        "getJobStatus",
        "getJobStatusUsingExternalJobUri",
        "getJobDetails",
        "getJobErrors",
        "getJobRunDetails",
        "getActiveQueues",
      ],
    },
  );
}
