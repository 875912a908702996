import { TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import { type Decision, type Draft, record } from "../decision.js";
import { quoted, Refusal } from "../refusal.js";
import { requireDataset } from "./datasets.js";
import { tfDataEvent } from "./events.js";
import type { Iteration, Job, Pool } from "./state.js";

const MAX_EVENTS = 500;

export interface Patience {
  /** For a trainer that has fallen silent, and for what only it would have come back to. */
  readonly clientTimeoutMs: number;
  /** For what a later trainer may ask for by its name or id. */
  readonly retentionMs: number;
}

export interface Sweep extends Patience {
  readonly nowMs: number;
  /** For how long this writer has been listening. Nobody is to blame for an outage. */
  readonly awakeMs: number;
  silenceOf(clientId: number): number;
}

/** Removes what has been unused for too long. What that frees in turn goes in a later sweep. */
export function cleanUp(pool: Pool, sweep: Sweep): Decision<void> {
  const events: Draft[] = [];
  for (const event of overdue(pool, sweep)) if (events.push(event) === MAX_EVENTS) break;
  return record(events);
}

function* overdue(pool: Pool, sweep: Sweep): Generator<Draft> {
  const { clientTimeoutMs, retentionMs, nowMs, awakeMs } = sweep;
  const isOverdue = ({ usedMs }: { usedMs: number }, kept: boolean): boolean =>
    awakeMs >= clientTimeoutMs && nowMs - usedMs >= (kept ? retentionMs : clientTimeoutMs);
  for (const [id, { iterationId, heard }] of pool.clients) {
    // A trainer sends no heartbeat until it asks for its first element.
    if (sweep.silenceOf(id) < (heard ? clientTimeoutMs : retentionMs)) continue;
    const value = { clientId: BigInt(id), iterationId: BigInt(iterationId), silent: true };
    yield tfDataEvent(pool, "tfDataClientReleased", value);
  }
  const busy = new Set<Job>();
  for (const iteration of pool.iterations.values()) {
    const { name, sharding } = iteration.job.spec;
    busy.add(iteration.job);
    // A trainer that came back to a new iteration would get the same splits again.
    const kept = name !== "" && sharding === TfDataSharding.DYNAMIC;
    if (iteration.clientCount === 0 && isOverdue(iteration, kept))
      yield abandon(pool, iteration, "no trainer was reading it");
  }
  for (const job of pool.jobs.values()) {
    if (!busy.has(job) && isOverdue(job, job.spec.name !== "")) yield remove(pool, job, "it was unused");
  }
  for (const dataset of pool.datasets.values()) {
    if (dataset.named || dataset.jobCount > 0 || !isOverdue(dataset, true)) continue;
    yield tfDataEvent(pool, "tfDataDatasetRemoved", {
      datasetId: dataset.datasetId,
      reason: "it was unused",
    });
  }
}

function abandon(pool: Pool, { id }: Iteration, reason: string): Draft {
  return tfDataEvent(pool, "tfDataIterationEnded", { iterationId: BigInt(id), abandoned: true, reason });
}

function remove(pool: Pool, { id }: Job, reason: string): Draft {
  return tfDataEvent(pool, "tfDataJobRemoved", { jobId: BigInt(id), reason });
}

/** With its jobs and their iterations. */
export function deleteDataset(pool: Pool, datasetId: string): Decision<void> {
  const dataset = requireDataset(
    pool,
    datasetId,
    '"muster tf-data show JOB_NAME" gives the id of a job\'s dataset',
  );
  const iterations = [...pool.iterations.values()].filter(({ job }) => job.dataset === dataset);
  const read = iterations.find(({ clientCount }) => clientCount > 0);
  if (read)
    throw new Refusal("wrong-state", `a trainer holds iteration ${read.id} of dataset ${quoted(datasetId)}`);
  const reason = "its dataset was deleted";
  return record([
    ...iterations.map((iteration) => abandon(pool, iteration, reason)),
    ...[...pool.jobs.values()]
      .filter((job) => job.dataset === dataset)
      .map((job) => remove(pool, job, reason)),
    tfDataEvent(pool, "tfDataDatasetRemoved", { datasetId, reason: "it was deleted" }),
  ]);
}
