import { type JobSubmitted, ResubmissionSchema } from "../../gen/muster/v1/job_events_pb.js";
import { isBuiltInAdmin } from "../access/caller.js";
import { requireAdmin, requireVerb } from "../access/permissions.js";
import type { Context, Decision } from "../decision.js";
import { build } from "../wire/build.js";
import { requireClassGrant } from "./class-grants.js";
import { LimitCheck, withDefaultTime } from "./limits.js";
import { requireQueue } from "./queues.js";
import type { Jobs } from "./state.js";
import { type Applicant, PlaceCheck, type Vetting } from "./vetting.js";

/** A job that ended without success. */
export interface Retried {
  readonly id: string;
  readonly submitted: JobSubmitted;
  readonly priority: number;
  readonly attempts: number;
}

/** Puts the jobs, oldest first, back in their queues. The result leaves out those that are there already. */
export function vetRetry(jobs: Jobs, { caller }: Context, retried: readonly Retried[]): Vetting<string[]> {
  const places = new PlaceCheck(jobs);
  const limits = new LimitCheck();
  const result: string[] = [];

  function check(index: number): Applicant | undefined {
    const { id, submitted, priority, attempts } = retried[index] as Retried;
    if (jobs.byId.has(id) || !submitted.spec) return undefined;
    const { queue, jobSet, owner, clientId, pulled } = submitted;
    const { config } = requireQueue(jobs, queue);
    requireVerb(caller, config, "submit");
    // The job runs as its owner, so another's right to submit is not enough.
    if (owner !== caller.user) requireAdmin(caller, "retry another user's job");
    // A retry never raises a job's rights. Of a job from 0.1.0, only the owner's own role can tell them.
    const wasByAdmin = submitted.byAdmin ?? (isBuiltInAdmin(owner) || owner === caller.user);
    const byAdmin = wasByAdmin && caller.role === "admin";
    const resubmission = build(ResubmissionSchema, { earlierAttempts: attempts });
    const spec = withDefaultTime(config, submitted.spec);
    requireClassGrant(jobs, caller, config, spec);
    limits.admit(config, spec, `job ${id}`);
    const entrant = { queue, jobSet, owner, byAdmin, clientId, pulled, spec, priority, resubmission };
    places.admit(id, entrant, `job ${id}`);
    result.push(id);
    return { id, entrant, retryKey: "" };
  }

  function conclude(): Decision<string[]> {
    places.requireWholeGangs();
    return { events: [], result };
  }
  return { jobs: retried.map(({ submitted }) => submitted), check, conclude };
}
