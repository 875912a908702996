import type { Draft } from "../decision.js";
import { tfDataEvent } from "./events.js";
import type { Client, Dataset, Iteration, Job, Pool } from "./state.js";

export function abandon(pool: Pool, { id }: Iteration, reason: string): Draft {
  return tfDataEvent(pool, "tfDataIterationEnded", { iterationId: BigInt(id), abandoned: true, reason });
}

export function removeJob(pool: Pool, { id }: Job, reason: string): Draft {
  return tfDataEvent(pool, "tfDataJobRemoved", { jobId: BigInt(id), reason });
}

export function clientsOf({ clients, iterations }: Pool, dataset: Dataset): [number, Client][] {
  return [...clients].filter(([, { iterationId }]) => iterations.get(iterationId)?.job.dataset === dataset);
}

/** Of a dataset, with its jobs, their iterations and the clients of those. */
export function removal(pool: Pool, dataset: Dataset, how: "deleted" | "replaced"): Draft[] {
  const reason = `its dataset was ${how}`;
  return [
    ...clientsOf(pool, dataset).map(([id, { iterationId }]) =>
      tfDataEvent(pool, "tfDataClientReleased", {
        clientId: BigInt(id),
        iterationId: BigInt(iterationId),
        silent: true,
      }),
    ),
    ...[...pool.iterations.values()]
      .filter(({ job, finished }) => job.dataset === dataset && !finished)
      .map((iteration) => abandon(pool, iteration, reason)),
    ...[...pool.jobs.values()]
      .filter((job) => job.dataset === dataset)
      .map((job) => removeJob(pool, job, reason)),
    tfDataEvent(pool, "tfDataDatasetRemoved", { datasetId: dataset.datasetId, reason: `it was ${how}` }),
  ];
}
