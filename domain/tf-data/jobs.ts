import { type TfDataJobSpec, TfDataSharding, TfDataTarget } from "../../gen/muster/v1/tf_data_pb.js";
import type { Context, Decision } from "../decision.js";
import { quoted, Refusal } from "../refusal.js";
import { checkLine } from "../text.js";
import { MAX_NAME_LENGTH, requireDataset } from "./datasets.js";
import { tfDataEvent } from "./events.js";
import { nextId } from "./ids.js";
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
export function getOrCreateJob(pool: Pool, context: Context, spec: TfDataJobSpec): Decision<number> {
  checkLine(spec.name, "job_name", MAX_NAME_LENGTH);
  const shared = pool.namedJobs.get(jobKey(spec));
  if (shared) {
    requireSameSettings(pool, shared.spec, spec);
    return { events: [], result: shared.id };
  }
  const dataset = requireDataset(pool, spec.datasetId);
  // The legacy call also starts the iteration, and must not leave a job behind if that is refused.
  if (pool.legacy && spec.sharding === TfDataSharding.DYNAMIC) requireSplittable(dataset);
  requireRoom(pool.jobs, "jobs");
  const id = nextId(pool, context);
  return { events: [tfDataEvent(pool, "tfDataJobCreated", { jobId: BigInt(id), spec })], result: id };
}

/** Datasets are not compared, since each trainer of a job registers its own copy. */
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
