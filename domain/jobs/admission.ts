import type { MessageInitShape } from "@bufbuild/protobuf";
import type { JobSubmittedSchema } from "../../gen/muster/v1/job_events_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { type Dependency, type JobSpec, Outcome } from "../../gen/muster/v1/spec_pb.js";
import type { Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { DEFAULT_CLASS } from "./classes.js";
import { dependencyFate } from "./dependencies.js";
import { jobEvent } from "./events.js";
import { findGang, type Jobs } from "./state.js";

export interface EndedJob {
  readonly id: string;
  readonly state: JobState;
}

/** Of the ended jobs that a dependency names, the oldest that did not succeed and the oldest that was handed over. */
export type FailedDependencies = (dependency: Dependency) => readonly EndedJob[];

export type Entrant = MessageInitShape<typeof JobSubmittedSchema> & {
  queue: string;
  owner: string;
  spec: JobSpec;
};

interface Forming {
  readonly terms: string;
  places: number;
}

/** Admits the jobs of one command, each in the light of those before it. */
export class Admission {
  readonly #submitted: Draft[] = [];
  readonly #stillborn: Draft[] = [];
  readonly #gangs = new Map<string, Forming>();
  #arrayId: string | undefined;
  #siblings = 0;

  constructor(
    private readonly jobs: Jobs,
    private readonly failedDependencies: FailedDependencies,
  ) {}

  get events(): Draft[] {
    return [...this.#submitted, ...this.#stillborn];
  }

  admit(id: string, entrant: Entrant, path: string, retryKey = ""): void {
    const { spec } = entrant;
    if (!this.jobs.classes.has(spec.priorityClass || DEFAULT_CLASS)) {
      const known = [...this.jobs.classes.keys()].join(", ");
      throw invalid(`${path}.priorityClass`, `${quoted(spec.priorityClass)} is not one of ${known}`);
    }
    this.#joinGang(entrant, `${path}.gang`);
    this.#siblings = spec.array && spec.array.id === this.#arrayId ? this.#siblings + 1 : 0;
    this.#arrayId = spec.array?.id;
    const value = spec.gang ? { ...entrant, ownGang: true } : entrant;
    const terms = spec.after.length > 0 && {
      siblingsBefore: this.#siblings,
      failuresMet: this.#weigh(id, entrant),
    };
    this.#submitted.push(
      jobEvent(id, { case: "jobSubmitted", value: terms ? { ...value, ...terms } : value }, retryKey),
    );
  }

  /** Ends the job if what has already ended rules it out. Gives the indexes of the waits for a failure that have one. */
  #weigh(id: string, { spec, resubmission }: Entrant): number[] {
    const met: number[] = [];
    for (const [index, dependency] of spec.after.entries()) {
      for (const other of this.failedDependencies(dependency)) {
        // Ids rise with time: a job that is retried does not depend on those that joined a set after it.
        if (resubmission && other.id > id) continue;
        if (dependency.outcome === Outcome.UNSPECIFIED || other.state === JobState.HANDED_OVER) {
          this.#stillborn.push(
            jobEvent(id, { case: "jobEnded", value: dependencyFate(other.id, other.state) }),
          );
          return met;
        }
        if (dependency.outcome === Outcome.FAILURE) met.push(index);
      }
    }
    return met;
  }

  /** Refuses unless every gang that the command touches is complete. */
  requireWholeGangs(): void {
    if ([...this.#gangs.values()].some(({ places }) => places > 0)) {
      throw new Refusal(
        "wrong-state",
        "a gang of several jobs can only run again whole: retry all its jobs at once",
      );
    }
  }

  #joinGang({ queue, owner, spec: { gang, priorityClass } }: Entrant, path: string): void {
    if (!gang || gang.size <= 1) return;
    const termsOf = (size: number, label: string, className: string): string =>
      `size ${size}, uniformity label ${quoted(label)} and priority class ${quoted(className)}`;
    const terms = termsOf(gang.size, gang.uniformityLabel, priorityClass || DEFAULT_CLASS);
    const key = JSON.stringify([queue, owner, gang.id]);
    const home = this.jobs.queues.get(queue);
    const live = home && findGang(home, owner, gang.id);
    const forming = this.#gangs.get(key) ?? {
      terms: live
        ? termsOf(live.size, live.uniformityLabel, live.members[0]?.shape.priorityClass ?? "")
        : terms,
      places: live?.closed ? 0 : gang.size - (live?.members.length ?? 0),
    };
    if (forming.terms !== terms) {
      throw invalid(path, `gang ${quoted(gang.id)} has ${forming.terms}, but this job has ${terms}`);
    }
    if (forming.places-- <= 0) {
      throw invalid(path, `gang ${quoted(gang.id)} takes no more jobs; use another id until it has ended`);
    }
    this.#gangs.set(key, forming);
  }
}
