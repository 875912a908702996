import { create } from "@bufbuild/protobuf";
import type { Caller } from "../../domain/access/caller.js";
import type { Submission } from "../../domain/jobs/submit.js";
import { explainWait } from "../../domain/workflows/explaining/explain.js";
import { planJobs } from "../../domain/workflows/explaining/plan.js";
import { intoReservations } from "../../domain/workflows/reserving/admit.js";
import { HELD } from "../../domain/workflows/restore.js";
import type { State } from "../../domain/workflows/state.js";
import { type Explanation, ExplanationSchema, HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import type { Job } from "../../gen/muster/v1/job_service_pb.js";
import { routeOf } from "../../projections/queries/clusters.js";
import { readJob } from "../../projections/queries/jobs.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { failedDependenciesIn, resolveDependencies } from "./submit.js";
import { watchableJob } from "./visibility.js";
import { coordinatorFindings } from "./wording/coordinator-findings.js";
import { failedRuns, standingOf } from "./wording/standing.js";

/** Each gives lines for `Explanation.details`. */
const DETAILS: readonly ((job: Job, views: Views) => string[])[] = [failedRuns, coordinatorFindings, routeOf];

function withRestore({ restore }: State, explanation: Explanation): Explanation {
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
  const waiting = await core.engine.read((state, nowMs) => {
    const found = explainWait(state, row.id, nowMs);
    return found && withRestore(state, found);
  });
  return core.query((views) => {
    const job = { ...readJob(views, row), spec: undefined };
    const explanation = waiting ?? create(ExplanationSchema, { summary: standingOf(job) });
    explanation.details.push(...DETAILS.flatMap((detail) => detail(job, views)));
    return { job, explanation };
  });
}

/** A dry run of `submit`. */
export async function plan(core: Core, caller: Caller, submission: Submission): Promise<Explanation[]> {
  await resolveDependencies(core, caller, submission);
  return core.engine.execute(caller, (state, context) => {
    const failedDependencies = failedDependenciesIn(core.views, state, context);
    const jobs = intoReservations(state, caller, submission.jobs);
    return {
      events: [],
      result: planJobs(state, context, { ...submission, jobs, failedDependencies }).map((each) =>
        withRestore(state, each),
      ),
    };
  });
}
