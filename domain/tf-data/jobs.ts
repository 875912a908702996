import { type TfDataJobSpec, TfDataSharding, TfDataTarget } from "../../gen/muster/v1/tf_data_pb.js";
import type { Context, Decision, Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkLine } from "../text.js";
import { MAX_NAME_LENGTH, requireDataset } from "./datasets.js";
import { tfDataEvent } from "./events.js";
import { nextId } from "./ids.js";
import { type AnyAlive, hasAsked, supersededByDataset } from "./reruns.js";
import { type Dataset, type Job, jobKey, type Pool, requireRoom } from "./state.js";

export function requireJob(pool: Pool, jobId: number): Job {
  const job = pool.jobs.get(jobId);
  if (job) return job;
  throw new Refusal("not-found", `there is no tf.data job ${jobId}`);
}

export function requireSplittable({ unsplittable }: Dataset): void {
  if (!unsplittable) return;
  const advice = "choose another sharding policy, such as OFF";
  throw new Refusal(
    "unimplemented",
    `this dataset cannot be sharded dynamically: ${unsplittable}; ${advice}`,
  );
}

/** The result is the job's id. */
export function getOrCreateJob(
  pool: Pool,
  context: Context,
  spec: TfDataJobSpec,
  anyAlive: AnyAlive,
): Decision<number> {
  checkLine(spec.name, "job_name", MAX_NAME_LENGTH);
  const shared = pool.namedJobs.get(jobKey(spec));
  const events = shared ? supersededByDataset(pool, shared, spec.datasetId, anyAlive) : [];
  if (shared && events.length === 0) return shareJob(pool, shared, spec);
  const dataset = requireDataset(pool, spec.datasetId);
  // The legacy call also starts the iteration, and must not leave a job behind if that is refused.
  if (pool.legacy && spec.sharding === TfDataSharding.DYNAMIC) requireSplittable(dataset);
  return createJob(pool, context, spec, events);
}

export function createJob(
  pool: Pool,
  context: Context,
  spec: TfDataJobSpec,
  before: Draft[],
): Decision<number> {
  requireRoom(pool.jobs, "jobs");
  const id = nextId(pool, context);
  return {
    events: [...before, tfDataEvent(pool, "tfDataJobCreated", { jobId: BigInt(id), spec })],
    result: id,
  };
}

function shareJob(pool: Pool, job: Job, spec: TfDataJobSpec): Decision<number> {
  const { datasetId } = spec;
  requireSameSettings(pool, job.spec, spec);
  if (hasAsked(job, datasetId)) return { events: [], result: job.id };
  requireAlike(job, requireDataset(pool, datasetId));
  requireRoom(job.copies, "trainers of this job");
  return {
    events: [tfDataEvent(pool, "tfDataJobShared", { jobId: BigInt(job.id), datasetId })],
    result: job.id,
  };
}

/** Each trainer registers its own copy, whose graph may differ in names and seeds, so only these are compared. */
function requireAlike({ spec, dataset }: Job, copy: Dataset): void {
  const outline = ({ elementSpecHash, sources }: Dataset): string =>
    [
      elementSpecHash,
      ...sources.flatMap(({ op, start, step, count, snapshotPath }) => [
        op,
        start,
        step,
        count,
        snapshotPath,
      ]),
    ].join();
  if (outline(dataset) === outline(copy)) return;
  const problem = `trainers are reading ${quoted(spec.name)} from a dataset with other elements or sources; choose another name`;
  throw invalid("job_name", problem);
}

function requireSameSettings(pool: Pool, had: TfDataJobSpec, wanted: TfDataJobSpec): void {
  const settings = (spec: TfDataJobSpec): string[] => [
    `sharding policy ${TfDataSharding[spec.sharding]}`,
    `target workers ${TfDataTarget[spec.target]}`,
    `the cross-trainer cache ${spec.crossTrainerCache ? "on" : "off"}`,
  ];
  const asked = settings(wanted);
  for (const [index, setting] of settings(had).entries()) {
    if (setting === asked[index]) continue;
    const problem = `job ${quoted(had.name)} has ${setting}, and cannot be joined with ${asked[index]}`;
    throw new Refusal(pool.legacy ? "wrong-state" : "invalid", problem);
  }
}
