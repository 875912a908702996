// What a job from sbatch, srun or salloc is told about itself, and how its output files are named.
import type { Step } from "../../gen/muster/v1/run_pb.js";
import type { ArrayMember, JobSpec, SlurmJob } from "../../gen/muster/v1/spec_pb.js";
import { invalid, quoted } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { foldHosts } from "./host-list.js";

/** What Slurm puts for `%a` outside an array. */
const NO_INDEX = 4_294_967_294;
const MAX_PATH_LENGTH = 4_096;
const MAX_STEP_NAME_LENGTH = 253;

export interface SlurmRun {
  readonly number: number;
  readonly name: string;
  readonly queue: string;
  readonly array: ArrayMember | undefined;
  readonly slurm: SlurmJob;
  readonly attempt: number;
  /** By rank. */
  readonly nodes: readonly string[];
}

/** An array goes by the number of its first job, and the jobs of one request have consecutive numbers. */
export function arrayNumberOf({
  number,
  array,
}: {
  number: number;
  array?: ArrayMember | undefined;
}): number {
  return number - (array?.position ?? 0);
}

/** Such as `2(x3),1`. */
export function foldCounts(counts: readonly number[]): string {
  const runs: { count: number; times: number }[] = [];
  for (const count of counts) {
    const run = runs.at(-1);
    if (run?.count === count) run.times++;
    else runs.push({ count, times: 1 });
  }
  return runs.map(({ count, times }) => (times > 1 ? `${count}(x${times})` : count)).join();
}

/** The ranks of a run share one list, which is folded once. */
const folded = new WeakMap<readonly string[], string>();

/** Those that are known only once the job has been placed. The rest are in its stored environment. */
export function slurmVariables(run: SlurmRun): Record<string, string | number> {
  const { number, name, queue, array, slurm, attempt, nodes } = run;
  const list = folded.get(nodes) ?? foldHosts(nodes);
  folded.set(nodes, list);
  return {
    SLURM_JOB_ID: number,
    SLURM_JOBID: number,
    SLURM_JOB_NAME: name,
    SLURM_JOB_PARTITION: queue,
    SLURM_JOB_NODELIST: list,
    SLURM_NODELIST: list,
    SLURM_JOB_NUM_NODES: nodes.length,
    SLURM_NNODES: nodes.length,
    SLURM_TASKS_PER_NODE: foldCounts(slurm.tasks),
    SLURM_JOB_CPUS_PER_NODE: foldCounts(slurm.tasks.map((tasks) => tasks * slurm.cpusPerTask)),
    ...(array && { SLURM_ARRAY_JOB_ID: arrayNumberOf(run), SLURM_ARRAY_TASK_ID: array.index }),
    ...(attempt > 1 && { SLURM_RESTART_COUNT: attempt - 1 }),
  };
}

export interface FilePlace extends Pick<SlurmRun, "number" | "name" | "array"> {
  readonly user: string;
  readonly node: string;
  /** Unset for the batch script. */
  readonly task?: { readonly step: number; readonly nodeId: number; readonly rank: number };
}

/** Replaces each `%`, with its width and letter. As in Slurm, a backslash anywhere turns that off. */
export function fillFileName(pattern: string, place: FilePlace, field = ""): string {
  if (pattern.endsWith("/")) throw invalid(field, `${quoted(pattern)} is a folder: name a file in it`);
  if (pattern.includes("\\")) return pattern.replaceAll("\\", "");
  const { number, name, array, user, node, task } = place;
  const values: Record<string, string | number> = {
    ...{ j: number, J: task ? `${number}.${task.step}` : number, s: task?.step ?? "batch" },
    ...{ A: arrayNumberOf(place), a: array?.index ?? NO_INDEX, x: name, u: user },
    ...{ N: node, n: task?.nodeId ?? 0, t: task?.rank ?? 0, "%": "%" },
  };
  return pattern.replace(/%(\d{0,2})(.?)/gs, (whole, width: string, letter: string) => {
    const value = values[letter];
    if (value === undefined)
      throw invalid(
        field,
        `has ${quoted(whole)}: use ${Object.keys(values)
          .map((each) => `%${each}`)
          .join(" ")}`,
      );
    return typeof value === "number" ? String(value).padStart(Number(width), "0") : value;
  });
}

export function checkSlurm({ slurm, pods, gang }: JobSpec, path: string): void {
  if (!slurm) return;
  if (gang) throw invalid(path, "is for one job of several pods, not a gang of jobs");
  if (slurm.tasks.length !== pods.length || slurm.tasks.includes(0) || slurm.cpusPerTask === 0)
    throw invalid(path, "needs at least one task for each pod, and a CPU for each task");
  for (const field of ["user", "account", "comment"] as const)
    checkLine(slurm[field], `${path}.${field}`, MAX_REASON_LENGTH);
  for (const field of ["workingDir", "output", "error"] as const)
    checkLine(slurm[field], `${path}.${field}`, MAX_PATH_LENGTH);
  const nowhere = { number: 1, name: "", array: undefined, user: "", node: "" };
  for (const field of ["output", "error"] as const) fillFileName(slurm[field], nowhere, `${path}.${field}`);
}

export function checkStep(step: Step | undefined, podCount: number): asserts step is Step {
  if (!step) throw invalid("step", "is required");
  checkLine(step.name, "step.name", MAX_STEP_NAME_LENGTH);
  if (step.pods.length > podCount || step.pods.some((pod) => pod >= podCount))
    throw invalid("step.pods", "names a pod that the job does not have");
}
