import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Caller } from "../../domain/access/caller.js";
import { isAllowed } from "../../domain/access/permissions.js";
import { queueChanges } from "../../domain/jobs/queues.js";
import { stoppedAgoMs } from "../../domain/jobs/steer-runs.js";
import type { Submission } from "../../domain/jobs/submit.js";
import { invalid } from "../../domain/refusal.js";
import { explainWait, waitOf } from "../../domain/workflows/explaining/explain.js";
import { planJobs } from "../../domain/workflows/explaining/plan.js";
import { intoReservations } from "../../domain/workflows/reserving/admit.js";
import { HELD } from "../../domain/workflows/restore.js";
import { prospectOf } from "../../domain/workflows/silent-nodes.js";
import type { State } from "../../domain/workflows/state.js";
import { type Explanation, ExplanationSchema, HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import {
  type ExplainWaitsResponse,
  ExplainWaitsResponseSchema,
  type Job,
  type PlanJobsResponse,
} from "../../gen/muster/v1/job_service_pb.js";
import { routeOf } from "../../projections/queries/clusters.js";
import { readJob } from "../../projections/queries/jobs.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { pacedSteps } from "../support/pacing.js";
import { despiteClashes } from "./admit.js";
import { resolveDependencies } from "./submit.js";
import { watchableJob } from "./visibility.js";
import { coordinatorFindings } from "./wording/coordinator-findings.js";
import { failedRuns, killingOf, silenceOf, standingOf } from "./wording/standing.js";

const MAX_WAITS = 1_000;
const WAITS_SLICE_MS = 10;

/** Each gives lines for `Explanation.details`. */
const DETAILS: readonly ((job: Job, views: Views) => string[])[] = [failedRuns, coordinatorFindings, routeOf];

function withRestore({ restore }: Pick<State, "restore">, explanation: Explanation): Explanation {
  if (!restore.heldAt) return explanation;
  const holds = [{ kind: HoldKind.RESTORED, message: HELD }];
  return create(ExplanationSchema, { summary: `It waits: ${HELD}.`, holds });
}

export async function explain(
  core: Core,
  caller: Caller,
  jobId: string,
): Promise<{ job: Job; explanation: Explanation }> {
  const row = await core.query((views) => watchableJob(views, caller, jobId));
  const { waiting, prospect, stopped } = await core.engine.read((state, nowMs) => {
    const found = explainWait(state, row.id, nowMs);
    const live = state.jobs.byId.get(row.id);
    return {
      stopped: live && stoppedAgoMs(live, nowMs),
      waiting: found && withRestore(state, found),
      prospect: prospectOf(state, row.id),
    };
  });
  return core.query((views) => {
    const whole = readJob(views, row);
    const job = { ...whole, spec: undefined };
    const explanation = waiting ?? create(ExplanationSchema, { summary: standingOf(job) });
    explanation.details.push(
      ...killingOf(whole, stopped),
      ...silenceOf(job, prospect),
      ...DETAILS.flatMap((detail) => detail(job, views)),
    );
    return { job, explanation };
  });
}

/** The first reason why each job waits, and when it should start. */
export async function explainWaits(
  core: Core,
  caller: Caller,
  jobIds: readonly string[],
): Promise<ExplainWaitsResponse> {
  if (jobIds.length > MAX_WAITS)
    throw invalid("jobIds", `${jobIds.length} are too many; the limit is ${MAX_WAITS}`);
  const waits = create(ExplainWaitsResponseSchema);
  const left = [...jobIds];
  do {
    await core.engine.read((state, nowMs) => {
      waits.serverTime = timestampFromMs(nowMs);
      for (
        const untilMs = performance.now() + WAITS_SLICE_MS;
        left.length > 0 && performance.now() < untilMs;
      ) {
        const job = state.jobs.byId.get(left.pop() ?? "");
        if (!job || !isAllowed(caller, job.set.queue.config, "watch", job.shape.owner)) continue;
        const found = waitOf(state, job.id, nowMs);
        const { holds: [hold] = [], startTime } = found ? withRestore(state, found) : {};
        if (hold) waits.holds[job.id] = hold;
        if (startTime) waits.startTimes[job.id] = startTime;
        else if (hold?.kind === HoldKind.START_TIME && job.beginMs)
          waits.startTimes[job.id] = timestampFromMs(job.beginMs);
      }
    });
  } while (left.length > 0);
  return waits;
}

/** A dry run of `submit`. */
export async function plan(
  core: Core,
  caller: Caller,
  submission: Submission,
): Promise<Pick<PlanJobsResponse, "jobs" | "queueChanges">> {
  await resolveDependencies(core, caller, submission);
  return despiteClashes(core, () => planOnce(core, caller, submission));
}

async function planOnce(core: Core, caller: Caller, submission: Submission): ReturnType<typeof plan> {
  const { steps, restore, changes } = await core.engine.execute(caller, (state, context) => {
    const failedDependencies = context.failedDependencies();
    const jobs = intoReservations(state, caller, submission.jobs);
    const steps = planJobs(state, context, { ...submission, jobs, failedDependencies });
    const { queues = [], replaceQueues = false } = submission;
    const changes = queues.flatMap((queue) => queueChanges(state.jobs, queue, replaceQueues));
    return { events: [], result: { steps, changes, restore: { ...state.restore } } };
  });
  const explanations = await pacedSteps(steps);
  return { jobs: explanations.map((each) => withRestore({ restore }, each)), queueChanges: changes };
}
