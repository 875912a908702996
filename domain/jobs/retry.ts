import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { isBuiltInAdmin } from "../access/caller.js";
import { requireAdmin, requireVerb } from "../access/permissions.js";
import type { Context, Decision } from "../decision.js";
import { Admission, type FailedDependencies } from "./admission.js";
import { requireClassGrant } from "./class-grants.js";
import { LimitCheck, withDefaultTime } from "./limits.js";
import { requireQueue } from "./queues.js";
import type { Jobs } from "./state.js";

/** A job that ended without success. */
export interface Retried {
  readonly id: string;
  readonly submitted: JobSubmitted;
  readonly priority: number;
  readonly attempts: number;
}

/** Puts the jobs, oldest first, back in their queues. The result leaves out those that are there already. */
export function retryJobs(
  jobs: Jobs,
  { caller }: Context,
  retried: readonly Retried[],
  failedDependencies: FailedDependencies,
): Decision<string[]> {
  const admission = new Admission(jobs, failedDependencies);
  const limits = new LimitCheck();
  const ended = retried.filter(({ id }) => !jobs.byId.has(id));
  for (const { id, submitted, priority, attempts } of ended) {
    const { queue, jobSet, owner, clientId, pulled } = submitted;
    const { config } = requireQueue(jobs, queue);
    requireVerb(caller, config, "submit");
    // The job runs as its owner, so another's right to submit is not enough.
    if (owner !== caller.user) requireAdmin(caller, "retry another user's job");
    // A retry never raises a job's rights. Of a job from 0.1.0, only the owner's own role can tell them.
    const wasByAdmin = submitted.byAdmin ?? (isBuiltInAdmin(owner) || owner === caller.user);
    const byAdmin = wasByAdmin && caller.role === "admin";
    const resubmission = { earlierAttempts: attempts };
    if (!submitted.spec) continue;
    const spec = withDefaultTime(config, submitted.spec);
    requireClassGrant(jobs, caller, config, spec);
    limits.admit(config, spec, `job ${id}`);
    admission.admit(
      id,
      { queue, jobSet, owner, byAdmin, clientId, pulled, spec, priority, resubmission },
      `job ${id}`,
    );
  }
  admission.requireWholeGangs();
  return { events: admission.events, result: ended.map(({ id }) => id) };
}
