// A submit or retry that is too large for one step is checked, staged in the log, accepted by one event, and then
// admitted by a chore. Each of these goes in steps, and a new writer finishes what has been accepted.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { type JobSpec, JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import type { StagingEvent, StagingEventSchema } from "../../gen/muster/v1/staging_pb.js";
import { SYSTEM } from "../access/caller.js";
import type { Context, Decision, Draft } from "../decision.js";
import { Refusal } from "../refusal.js";
import { build } from "../wire/build.js";
import { Admission, type FailedDependencies } from "./admission.js";
import { stepEnd, stepsOf } from "./bulk.js";
import { addClaims, Clash } from "./claims.js";
import { claimClientId } from "./client-ids.js";
import { isSame } from "./keys.js";
import { gangOf, type Job, type Jobs, type StagedSubmission } from "./state.js";
import { type Applicant, gangKey, PlaceCheck, type Vetting } from "./vetting.js";

function stagingEvent(
  submissionId: string,
  kind: MessageInitShape<typeof StagingEventSchema>["kind"],
): Draft {
  return { area: { case: "staging", value: { submissionId, kind } } } as Draft;
}

function areAlike(a: JobSpec, b: JobSpec): boolean {
  return JobSpecSchema.members.every(
    ({ localName: name }) => name === "array" || isSame(Reflect.get(a, name), Reflect.get(b, name)),
  );
}

type Staged = Omit<StagedSubmission["jobs"][number], "id">;

function areSiblings({ job, spec }: Staged, other: Staged | undefined): boolean {
  return (
    !!spec.array &&
    other?.spec.array?.id === spec.array.id &&
    (["queue", "jobSet", "owner"] as const).every((name) => other.job[name] === job[name]) &&
    !other.spec.notify === !spec.notify
  );
}

function partOf(applicants: readonly Applicant[]) {
  const jobs = applicants.map(({ id: jobId, entrant }, index) => {
    const before = applicants[index - 1]?.entrant.spec;
    if (!before || !areAlike(before, entrant.spec)) return { jobId, job: entrant };
    const spec = build(JobSpecSchema, { array: entrant.spec.array });
    return { jobId, job: { ...entrant, spec }, likePrevious: true };
  });
  return { case: "jobsStaged", value: { jobs } } as const;
}

/**
 * Each step is a decision on the same `jobs`. A request that is refused for its own faults stages nothing.
 * After a throw, `dropSubmission` must follow.
 */
export function* stageSubmission<Result>(
  jobs: Jobs,
  context: Context,
  id: string,
  vetting: Vetting<Result>,
  bulk: number,
): Generator<readonly Draft[], Decision<Result>> {
  const configs = new Map([...jobs.queues].map(([name, { config }]) => [name, config]));
  const parts: Applicant[][] = [];
  for (const [start, end] of stepsOf(vetting.jobs, bulk)) {
    const part = vetting.jobs.slice(start, end).flatMap((_, index) => vetting.check(start + index) ?? []);
    if (part.length > 0) parts.push(part);
    yield [];
  }
  // Only for what it refuses.
  vetting.conclude(0);

  // Until a job is staged, others can take what it needs.
  const places = new PlaceCheck(jobs, id);
  const queues = new Set<string>();
  let [jobCount, newCount] = [0, 0];
  for (const part of parts) {
    for (const { id: jobId, entrant, retryKey } of part) {
      const { queue, clientId, resubmission } = entrant;
      if (jobs.byId.has(jobId) || (retryKey && claimClientId(context, queue, clientId).earlier))
        throw new Clash();
      try {
        places.admit(jobId, entrant, "");
      } catch (error) {
        throw error instanceof Refusal && !(error instanceof Clash) ? new Clash() : error;
      }
      queues.add(queue);
      jobCount++;
      if (!resubmission) newCount++;
    }
    yield [stagingEvent(id, partOf(part))];
  }
  for (const name of queues) if (configs.get(name) !== jobs.queues.get(name)?.config) throw new Clash();
  const { events, result } = vetting.conclude(jobs.lastNumber);
  const value = { jobCount, lastNumber: jobs.lastNumber + newCount };
  const accepted = jobCount > 0 ? [stagingEvent(id, { case: "submissionAccepted", value })] : [];
  return { events: [...events, ...accepted], result };
}

export function dropSubmission({ staged }: Jobs, id: string): Draft[] {
  const isOpen = staged.has(id) && !staged.get(id)?.accepted;
  return isOpen ? [stagingEvent(id, { case: "submissionDropped", value: {} })] : [];
}

/** The next jobs of the accepted submission that is nearest its end, as events of whoever submitted them. */
export function admitStaged(
  jobs: Jobs,
  context: Context,
  failedDependencies: (returning: ReadonlySet<string>) => FailedDependencies,
  bulk: number,
): Draft[] {
  const [submission] = [...jobs.staged.values()]
    .filter(({ accepted }) => accepted)
    .sort((a, b) => a.jobs.length - a.next - (b.jobs.length - b.next));
  if (!submission?.accepted) return [];
  const { jobs: all, next, accepted } = submission;
  const end = stepEnd(all, next, bulk);
  const step = all.slice(next, end);
  const admission = new Admission(failedDependencies(new Set(step.map(({ id }) => id))), {
    jobs,
    submission,
  });
  const own = { ...context, caller: { ...SYSTEM, user: accepted.actor } };
  for (const [index, { id, job, spec }] of step.entries()) {
    const isNew = !job.resubmission;
    const retryKey = isNew && job.clientId ? claimClientId(own, job.queue, job.clientId).retryKey : "";
    const number = isNew ? accepted.lastNumber - (all.length - 1 - next - index) : 0;
    const arrayGoesOn = areSiblings({ job, spec }, all[next + index + 1]);
    const entrant = { ...job, spec, number, arrayGoesOn };
    admission.admit({ id, entrant, retryKey });
  }
  const { actor, tokenId, requestId } = accepted;
  return admission.events.map((draft) => Object.assign(draft, { actor, tokenId, requestId }));
}

export function evolveStaging(jobs: Jobs, { submissionId, kind }: StagingEvent, event: Event): void {
  const submission: StagedSubmission = jobs.staged.get(submissionId) ?? {
    ...{ jobs: [], claims: new Set(), accepted: undefined },
    ...{ next: 0, array: undefined, gangs: new Map() },
  };
  jobs.staged.set(submissionId, submission);
  if (kind.case === "jobsStaged") {
    for (const { jobId: id, job, likePrevious } of kind.value.jobs) {
      const model = likePrevious ? submission.jobs.at(-1)?.spec : job?.spec;
      if (!job || !model) throw new Error(`the staged job ${id} has no spec`);
      const spec = likePrevious ? { ...model, array: job.spec?.array } : model;
      submission.jobs.push({ id, job, spec });
      addClaims(submission, id, { ...job, spec });
    }
  } else if (kind.case === "submissionAccepted") {
    const { jobCount, lastNumber } = kind.value;
    if (jobCount !== submission.jobs.length) throw new Error(`submission ${submissionId} is not whole`);
    submission.accepted = {
      actor: event.actor,
      tokenId: event.tokenId,
      requestId: event.requestId,
      lastNumber,
    };
    jobs.lastNumber = lastNumber;
  } else jobs.staged.delete(submissionId);
}

/** Moves on the submission whose next job this is, if there is one. */
export function noteAdmitted({ staged }: Jobs, job: Job, submitted: JobSubmitted): void {
  for (const [id, submission] of staged) {
    if (!submission.accepted || submission.jobs[submission.next]?.id !== job.id) continue;
    if (++submission.next === submission.jobs.length) staged.delete(id);
    const [gang, arrayId] = [gangOf(job), submitted.spec?.array?.id];
    if (gang) submission.gangs.set(gangKey(submitted), gang);
    if (arrayId !== submission.array?.id)
      submission.array = arrayId
        ? { id: arrayId, firstSequence: job.sequence, jobIds: new Set() }
        : undefined;
    submission.array?.jobIds.add(job.id);
  }
}

/** The caller of a submission that was not accepted went with the last writer. */
export function dropUnaccepted({ staged }: Jobs): void {
  for (const [id, { accepted }] of staged) if (!accepted) staged.delete(id);
}
