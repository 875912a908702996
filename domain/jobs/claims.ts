// Other commands run between the steps of a staged submission. Its claims keep them off what it has checked.
import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { Refusal } from "../refusal.js";
import type { Jobs, StagedSubmission } from "./state.js";

/** The command has met a staged submission, or a change since its checks. It may pass if it starts again. */
export class Clash extends Refusal {
  /** `submissionId` is that of the one to wait for, if there is one. */
  constructor(readonly submissionId = "") {
    super("unavailable", "other requests keep changing what this one needs; try again");
  }
}

type Claimant = Pick<JobSubmitted, "queue" | "jobSet" | "owner" | "clientId" | "spec" | "resubmission">;

const claim = (...parts: string[]): string => parts.join("\0");

/** What no two may have: a client id, a gang, a job that is retried, and the waits for a set, which have an order. */
function exclusiveClaims(id: string, { queue, owner, clientId, spec, resubmission }: Claimant): string[] {
  const claims = resubmission
    ? [claim("job", id)]
    : clientId
      ? [claim("client", queue, owner, clientId)]
      : [];
  if (spec?.gang) claims.push(claim("gang", queue, owner, spec.gang.id));
  for (const { on } of spec?.after ?? [])
    if (on.case === "jobSet") claims.push(claim("waits", on.value.queue, on.value.name, on.value.owner));
  return claims;
}

export function addClaims({ claims }: StagedSubmission, id: string, job: Claimant): void {
  for (const each of exclusiveClaims(id, job)) claims.add(each);
  if (claims.has(claim("set", job.queue, job.jobSet, job.owner))) return;
  for (const queue of [job.queue, ""])
    for (const jobSet of [job.jobSet, ""])
      for (const owner of [job.owner, ""]) claims.add(claim("set", queue, jobSet, owner));
}

/** A job must also not wait for half of a set, or take a job that is on its way back for ended. */
export function requireUnclaimed({ staged }: Jobs, id: string, job: Claimant, ownId = ""): void {
  if (staged.size === Number(staged.has(ownId))) return;
  const needed = exclusiveClaims(id, job);
  for (const { on } of job.spec?.after ?? [])
    needed.push(
      on.case === "jobSet"
        ? claim("set", on.value.queue, on.value.name, on.value.owner)
        : claim("job", on.value ?? ""),
    );
  for (const [submissionId, { claims }] of staged)
    if (submissionId !== ownId && needed.some((each) => claims.has(each))) throw new Clash(submissionId);
}

/** Each part that is given narrows the rest. */
export interface Whereabouts {
  readonly queue?: string;
  readonly jobSet?: string;
  readonly owner?: string;
}

/** Whether an accepted submission has yet to admit all its jobs, and has some there. */
export function isArriving({ staged }: Jobs, { queue = "", jobSet = "", owner = "" }: Whereabouts): boolean {
  const set = claim("set", queue, jobSet, owner);
  return [...staged.values()].some(({ accepted, claims }) => accepted && claims.has(set));
}
