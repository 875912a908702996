import { TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import type { Caller } from "../access/caller.js";
import { requireAdmin } from "../access/permissions.js";
import { type Decision, type Draft, record } from "../decision.js";
import { quoted, Refusal } from "../refusal.js";
import { requireDataset } from "./datasets.js";
import { tfDataEvent } from "./events.js";
import { abandon, clientsOf, removal, removeJob } from "./removal.js";
import { holdsItsName, type Job, ownerFor, type Pool, poolOf, type TfData } from "./state.js";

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
    busy.add(iteration.job);
    // A trainer that came back to a new iteration would get the same splits again.
    const kept = holdsItsName(pool, iteration.job) && iteration.job.spec.sharding === TfDataSharding.DYNAMIC;
    if (iteration.clientCount === 0 && isOverdue(iteration, kept))
      yield abandon(pool, iteration, "no trainer was reading it");
  }
  for (const job of pool.jobs.values()) {
    if (!busy.has(job) && isOverdue(job, holdsItsName(pool, job)))
      yield removeJob(pool, job, "it was unused");
  }
  for (const dataset of pool.datasets.values()) {
    if (dataset.named || dataset.jobCount > 0 || !isOverdue(dataset, true)) continue;
    yield tfDataEvent(pool, "tfDataDatasetRemoved", {
      datasetId: dataset.datasetId,
      reason: "it was unused",
    });
  }
}

/** The named owner's pool with this dataset, or else the caller's own, or else the server's. */
export function poolToDeleteFrom(tfData: TfData, caller: Caller, datasetId: string, named?: string): Pool {
  const own = ownerFor(caller);
  const owners = named === undefined ? [own, ""] : [named];
  const pool =
    owners
      .flatMap((owner) => [true, false].map((legacy) => poolOf(tfData, { legacy, owner })))
      .find(({ datasets }) => datasets.has(datasetId)) ?? poolOf(tfData, { legacy: false, owner: own });
  if ((named ?? pool.owner) !== own) requireAdmin(caller, "delete a dataset that is not their own");
  return pool;
}

/** With its jobs and their iterations. */
export function deleteDataset(pool: Pool, datasetId: string): Decision<void> {
  const dataset = requireDataset(
    pool,
    datasetId,
    "\"muster tf-data show JOB_NAME\" gives the id of a job's dataset, and another user's needs --owner",
  );
  const [held] = clientsOf(pool, dataset);
  if (held)
    throw new Refusal(
      "wrong-state",
      `a trainer holds iteration ${held[1].iterationId} of dataset ${quoted(datasetId)}`,
    );
  return record(removal(pool, dataset, "deleted"));
}
