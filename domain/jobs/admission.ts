import { create } from "@bufbuild/protobuf";
import { Cause, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import { type Dependency, Outcome } from "../../gen/muster/v1/spec_pb.js";
import type { Decision, Draft } from "../decision.js";
import { quoted } from "../refusal.js";
import { dependencyFate } from "./dependencies.js";
import { jobEvent } from "./events.js";
import { type Fate, findGang, type Jobs, type StagedSubmission } from "./state.js";
import { type Applicant, type Entrant, gangKey, type Vetting } from "./vetting.js";

export interface EndedJob {
  readonly id: string;
  readonly state: JobState;
}

/** Of the ended jobs that a dependency names, the oldest that did not succeed and the oldest that was handed over. */
export type FailedDependencies = (dependency: Dependency) => readonly EndedJob[];

/**
 * The job's fate, if what has already ended rules it out, and the indexes of its waits for a failure that have one.
 * It does not wait for the rest of its array, which `siblingIds` names.
 */
export function weighDependencies(
  id: string,
  { spec, resubmission }: Entrant,
  failedDependencies: FailedDependencies,
  siblingIds?: ReadonlySet<string>,
): { readonly fate?: Fate; readonly failuresMet: number[] } {
  const failuresMet: number[] = [];
  for (const [index, dependency] of spec.after.entries()) {
    for (const other of failedDependencies(dependency)) {
      // Ids rise with time: a job that is retried does not depend on those that joined a set after it.
      if (resubmission && other.id > id) continue;
      if (dependency.on.case === "jobSet" && siblingIds?.has(other.id)) continue;
      if (dependency.outcome === Outcome.UNSPECIFIED || other.state === JobState.HANDED_OVER)
        return { fate: dependencyFate(other.id, other.state), failuresMet };
      if (dependency.outcome === Outcome.FAILURE) failuresMet.push(index);
    }
  }
  return { failuresMet };
}

/** Makes the events of jobs that have passed their checks. It refuses nothing. */
export class Admission {
  readonly #submitted: Draft[] = [];
  readonly #stillborn: Draft[] = [];
  #arrayId: string | undefined;
  #siblings = 0;
  /** Those that earlier steps admitted. */
  #siblingIds: ReadonlySet<string> | undefined;

  /** `staged` is given for a step of a staged submission, whose earlier jobs may have ended since. */
  constructor(
    private readonly failedDependencies: FailedDependencies,
    private readonly staged?: { readonly jobs: Jobs; readonly submission: StagedSubmission },
  ) {
    if (!staged?.submission.array) return;
    const { id, firstSequence, jobIds } = staged.submission.array;
    [this.#arrayId, this.#siblings, this.#siblingIds] = [id, staged.jobs.submissions - firstSequence, jobIds];
  }

  get events(): Draft[] {
    return [...this.#submitted, ...this.#stillborn];
  }

  admit({ id, entrant, retryKey }: Applicant): void {
    const { spec } = entrant;
    if (spec.array && spec.array.id === this.#arrayId) this.#siblings++;
    else [this.#arrayId, this.#siblings, this.#siblingIds] = [spec.array?.id, 0, undefined];
    const own = spec.gang ? Object.assign({}, entrant, { ownGang: true }) : entrant;
    const { fate = this.#fateOfGang(entrant), failuresMet } = weighDependencies(
      id,
      entrant,
      this.failedDependencies,
      this.#siblingIds,
    );
    const value =
      spec.after.length > 0 ? Object.assign({}, own, { siblingsBefore: this.#siblings, failuresMet }) : own;
    this.#submitted.push(jobEvent(id, { case: "jobSubmitted", value }, retryKey));
    if (fate) this.#stillborn.push(jobEvent(id, { case: "jobEnded", value: fate }));
  }

  /** A gang that is not yet whole can break only by a cancel. */
  #fateOfGang(entrant: Entrant): Fate | undefined {
    const key = this.staged && gangKey(entrant);
    if (!key) return undefined;
    const [queue, id] = [this.staged.jobs.queues.get(entrant.queue), entrant.spec.gang?.id ?? ""];
    const gang = this.staged.submission.gangs.get(key) ?? (queue && findGang(queue, entrant.owner, id));
    if (!gang?.broken) return undefined;
    const message = `a job of its gang ${quoted(id)} was cancelled`;
    return { state: JobState.CANCELLED, failure: create(FailureSchema, { cause: Cause.GANG, message }) };
  }
}

/** Checks and stores all the jobs in one decision. */
export function admitAtOnce<Result>(
  jobs: Jobs,
  vetting: Vetting<Result>,
  failedDependencies: FailedDependencies,
): Decision<Result> {
  const admission = new Admission(failedDependencies);
  for (let index = 0; index < vetting.jobs.length; index++) {
    const applicant = vetting.check(index);
    if (applicant) admission.admit(applicant);
  }
  const { events, result } = vetting.conclude(jobs.lastNumber);
  return { events: [...events, ...admission.events], result };
}
