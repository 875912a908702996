import type { JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import type { Decision } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import type { HasSpec } from "./bulk.js";
import { requireUnclaimed } from "./claims.js";
import { DEFAULT_CLASS } from "./classes.js";
import { findGang, type Gang, type Jobs } from "./state.js";

type Terms = "queue" | "jobSet" | "owner" | "clientId" | "priority" | "pulled";
type OptionalTerms = "byAdmin" | "attached" | "resubmission" | "number" | "arrayGoesOn";

/** A job that has passed its checks. */
export interface Entrant extends Pick<JobSubmitted, Terms>, Partial<Pick<JobSubmitted, OptionalTerms>> {
  readonly spec: JobSpec;
}

export interface Applicant {
  readonly id: string;
  readonly entrant: Entrant;
  readonly retryKey: string;
}

/** The checks of one submit or retry, a job at a time, so that a large one can be checked in steps. */
export interface Vetting<Result> {
  readonly jobs: readonly HasSpec[];
  /** Called for each index in turn. Undefined for a job that is there already. */
  check(index: number): Applicant | undefined;
  /** Called last, with the number of the cell's newest job. Its events go before those of the jobs. */
  conclude(lastNumber: number): Decision<Result>;
}

export function gangKey({ queue, owner, spec }: Pick<JobSubmitted, "queue" | "owner" | "spec">): string {
  return spec?.gang && spec.gang.size > 1 ? `${queue}\0${owner}\0${spec.gang.id}` : "";
}

const GANG_TERMS = ["size", "uniformityLabel", "priorityClass"] as const;

type GangTerms = Pick<Gang, "size" | "uniformityLabel"> & { readonly priorityClass: string };

const termsText = ({ size, uniformityLabel, priorityClass }: GangTerms): string =>
  `size ${size}, uniformity label ${quoted(uniformityLabel)} and priority class ${quoted(priorityClass)}`;

/** Checks that there is a place for the jobs of one command, each in the light of those before it. */
export class PlaceCheck {
  readonly #gangs = new Map<string, GangTerms & { places: number }>();

  constructor(
    private readonly jobs: Jobs,
    private readonly submissionId = "",
  ) {}

  admit(id: string, entrant: Entrant, path: string): void {
    const { priorityClass } = entrant.spec;
    if (!this.jobs.classes.has(priorityClass || DEFAULT_CLASS)) {
      const known = [...this.jobs.classes.keys()].join(", ");
      throw invalid(`${path}.priorityClass`, `${quoted(priorityClass)} is not one of ${known}`);
    }
    requireUnclaimed(this.jobs, id, entrant, this.submissionId);
    this.#joinGang(entrant, path);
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

  #joinGang(entrant: Entrant, path: string): void {
    const [key, { queue, owner, spec }] = [gangKey(entrant), entrant];
    if (!key || !spec.gang) return;
    const { id, size, uniformityLabel } = spec.gang;
    const terms = { size, uniformityLabel, priorityClass: spec.priorityClass || DEFAULT_CLASS };
    const home = this.jobs.queues.get(queue);
    const live = home && findGang(home, owner, id);
    const forming = this.#gangs.get(key) ?? {
      ...(live ? { ...live, priorityClass: live.members[0]?.shape.priorityClass ?? "" } : terms),
      places: live?.closed ? 0 : size - (live?.members.length ?? 0),
    };
    const refuse = (problem: string): Refusal => invalid(`${path}.gang`, `gang ${quoted(id)} ${problem}`);
    if (GANG_TERMS.some((name) => forming[name] !== terms[name]))
      throw refuse(`has ${termsText(forming)}, but this job has ${termsText(terms)}`);
    if (forming.places-- <= 0) throw refuse("takes no more jobs; use another id until it has ended");
    this.#gangs.set(key, forming);
  }
}
