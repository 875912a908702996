import { create } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { type Dependency, DependencySchema, Outcome } from "../../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { listJobs } from "../../../infra/client/jobs.js";
import { findJobs, isArrayTask, UNFINISHED } from "./find.js";

const OUTCOMES = new Map([
  ["after", Outcome.START],
  ["afterok", Outcome.UNSPECIFIED],
  ["aftercorr", Outcome.UNSPECIFIED],
  ["afterany", Outcome.ANY],
  ["afternotok", Outcome.FAILURE],
  ["singleton", Outcome.ANY],
]);

export interface Condition {
  readonly kind: string;
  readonly names: string[];
}

export function parseDependencies(text: string): Condition[] {
  if (text.includes("?")) throw invalid("", '"?" is not supported: a job waits for all that it names');
  const conditions: Condition[] = [];
  for (const part of text.split(",").filter(Boolean)) {
    // A bare id continues the list before it.
    const whole = /^\d/.test(part) ? `${conditions.at(-1)?.kind ?? "afterany"}:${part}` : part;
    const [kind = "", ...names] = whole.split(":");
    if (!OUTCOMES.has(kind))
      throw invalid("", `${quoted(kind)} is not supported: use ${[...OUTCOMES.keys()].join(", ")}`);
    if (names.includes("") || (names.length === 0) !== (kind === "singleton"))
      throw invalid("", `${quoted(part)} is neither KIND:ID[:ID] nor singleton`);
    if (part.includes("+"))
      throw invalid("", 'a delay with "+" is not supported: use --begin, or sleep in the script');
    conditions.push({ kind, names });
  }
  return conditions;
}

/** Gives the dependencies of the job with each array index. */
export async function resolveDependencies(
  connection: Connection,
  conditions: readonly Condition[],
  ownName: string,
): Promise<(index?: number) => Dependency[]> {
  const shared: Dependency[] = [];
  const arrays: Map<number | undefined, Job>[] = [];
  const onJob = ({ id }: Job, outcome?: Outcome): Dependency =>
    create(DependencySchema, { on: { case: "jobId", value: id }, outcome });
  // An array has a job set to itself.
  const onArray = ({ queue, jobSet: name, owner }: Job, outcome?: Outcome): Dependency =>
    create(DependencySchema, { on: { case: "jobSet", value: { queue, name, owner } }, outcome });
  for (const { kind, names } of conditions) {
    const outcome = OUTCOMES.get(kind);
    if (kind === "singleton") {
      const earlier = (await listJobs(connection, { states: UNFINISHED })).jobs.filter(
        ({ name }) => name === ownName,
      );
      for (const job of new Map(
        earlier.map((each) => [isArrayTask(each) ? each.jobSet : each.id, each]),
      ).values())
        shared.push((isArrayTask(job) ? onArray : onJob)(job, outcome));
    }
    // An array's first task often submits what follows the array, which must not start early.
    const whole = names.map((name) => (name === process.env.SLURM_JOB_ID ? `${name}_*` : name));
    for (const [index, jobs] of (await findJobs(connection, whole)).entries()) {
      const [name = "", [first]] = [names[index], jobs];
      if (!first) throw new Error(`Job dependency problem: there is no job ${name}`);
      if (kind === "aftercorr") arrays.push(new Map(jobs.map((job) => [job.arrayIndex, job])));
      else if (jobs.length > 1 && !name.includes("[") && kind !== "after")
        shared.push(onArray(first, outcome));
      else shared.push(...jobs.map((job) => onJob(job, outcome)));
    }
  }
  return (index) =>
    shared.concat(
      arrays.map((array) => {
        const job = array.get(index);
        if (!job)
          throw new Error(
            `Job dependency problem: aftercorr finds no task to match index ${index ?? "(none)"}`,
          );
        return onJob(job);
      }),
    );
}
