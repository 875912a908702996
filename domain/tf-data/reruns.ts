// A job's name joins the trainers of one run. Once they have gone, it passes to the next run's job,
// which would otherwise find its epochs already read.
import type { Draft } from "../decision.js";
import { tfDataEvent } from "./events.js";
import { holdsItsName, type Job, type Pool } from "./state.js";

/** Whether any of these clients is still there. One that was killed has not been released. */
export type AnyAlive = (clientIds: readonly number[]) => boolean;

export function hasAsked({ dataset, copies }: Job, datasetId: string): boolean {
  return datasetId === dataset.datasetId || copies.has(datasetId);
}

/** With `distribute`, each trainer registers its own dataset, so an unknown one is a new trainer's. */
export function supersededByDataset(pool: Pool, job: Job, datasetId: string, anyAlive: AnyAlive): Draft[] {
  if (!pool.legacy) return hasAsked(job, datasetId) ? [] : supersede(pool, [job], anyAlive);
  // Here equal graphs have one id, and each epoch is a job: a new trainer is one that asks for the first.
  const { name, nameIndex } = job.spec;
  const epochs = [...pool.namedJobs.values()].filter(({ spec }) => spec.name === name);
  return epochs.some(({ spec }) => spec.nameIndex < nameIndex) ? [] : supersede(pool, epochs, anyAlive);
}

/** With `from_dataset_id`, all trainers give one dataset: a new trainer is one that asks for the first epoch. */
export function supersededByRepetition(
  pool: Pool,
  job: Job,
  repetition: number,
  anyAlive: AnyAlive,
): Draft[] {
  if (pool.legacy || job.copies.size > 0 || !holdsItsName(pool, job)) return [];
  const [first] = job.iterationIds.keys();
  return repetition === first && repetition <= 1 ? supersede(pool, [job], anyAlive) : [];
}

/** No events while the jobs' trainers are there, or have yet to come. */
function supersede(pool: Pool, jobs: readonly Job[], anyAlive: AnyAlive): Draft[] {
  const iterations = new Set(jobs.flatMap(({ iterationIds }) => [...iterationIds.values()]));
  const clients = [...pool.clients].flatMap(([id, { iterationId }]) =>
    iterations.has(iterationId) ? id : [],
  );
  // A trainer sends no heartbeat until it reads. Until one has, a newcomer loses nothing by joining.
  const haveGone = jobs.some(({ begun }) => begun)
    ? !anyAlive(clients)
    : iterations.size > 0 && clients.length === 0;
  return haveGone
    ? jobs.map(({ id }) => tfDataEvent(pool, "tfDataJobSuperseded", { jobId: BigInt(id) }))
    : [];
}
