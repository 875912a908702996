import { create, fromBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Caller } from "../../domain/access/caller.js";
import { invalid, quoted, Refusal } from "../../domain/refusal.js";
import { workerId } from "../../domain/tf-data/ids.js";
import { ownerFor } from "../../domain/tf-data/state.js";
import { TfDataJobSpecSchema, TfDataWorkerSpecSchema } from "../../gen/muster/v1/tf_data_pb.js";
import {
  type TfDataDataset,
  TfDataDatasetSchema,
  type TfDataIteration,
  TfDataIterationSchema,
  TfDataTaskSchema,
  TfDataTaskState,
  type TfDataWorker,
  TfDataWorkerSchema,
} from "../../gen/muster/v1/tf_data_service_pb.js";
import { TASK_IS_LIVE } from "../tf-data.js";
import type { Views } from "../views.js";
import { eventAt } from "./events.js";
import { NOW } from "./now.js";

const DEFAULT_PAGE_SIZE = 100;
const MAX_PAGE_SIZE = 1_000;

const ITERATIONS = `
  SELECT i.*, spec, owner, (SELECT count(*) FROM tf_tasks WHERE iteration = i.id AND state != ${TfDataTaskState.LOST}) AS workers
  FROM tf_iterations i JOIN tf_jobs ON tf_jobs.id = job`;

/** It takes `seenBy` for its parameters. */
const SEEN = "(? OR owner IN ('', ?))";
const seenBy = (caller: Caller) => [Number(caller.role === "admin"), ownerFor(caller)];

type Numbers<Name extends string> = Readonly<Record<Name, number>>;

interface IterationRow
  extends Numbers<
    "id" | "legacy" | "job" | "repetition" | "state" | "clients" | "losses" | "workers" | "start_ms"
  > {
  readonly spec: Uint8Array;
  readonly owner: string;
  readonly reason: string;
  readonly end_ms: number | null;
}

interface Paging {
  readonly pageSize: number;
  readonly pageToken: string;
}

/** `sql` takes `seenBy`, an upper bound on `id` and a limit. */
function pageOf<Row extends { id: number }>(
  views: Views,
  caller: Caller,
  sql: string,
  { pageSize, pageToken }: Paging,
) {
  if (!/^\d{0,16}$/.test(pageToken))
    throw invalid("pageToken", `${quoted(pageToken)} is not from this listing`);
  const size = Math.min(pageSize || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
  const rows = views.all<Row>(sql, ...seenBy(caller), pageToken ? Number(pageToken) : NOW, size + 1);
  return { rows: rows.slice(0, size), nextPageToken: String(rows[size]?.id ?? "") };
}

function iterationOf(views: Views, row: IterationRow): TfDataIteration {
  const providers = views.all<
    Numbers<"repetition" | "position" | "issued"> & { op: string; count: string | null }
  >("SELECT * FROM tf_providers WHERE iteration = ? ORDER BY provider", row.id);
  return create(TfDataIterationSchema, {
    iterationId: BigInt(row.id),
    legacy: row.legacy === 1,
    jobId: BigInt(row.job),
    job: fromBinary(TfDataJobSpecSchema, row.spec),
    repetition: BigInt(row.repetition),
    state: row.state,
    reason: row.reason,
    owner: row.owner,
    clientCount: row.clients,
    workerCount: row.workers,
    lossCount: row.losses,
    progress: providers.map(({ op, count, repetition, position, issued }) => ({
      op,
      count: count === null ? undefined : BigInt(count),
      repetition: BigInt(repetition),
      position: BigInt(position),
      issued: BigInt(issued),
    })),
    startTime: timestampFromMs(row.start_ms),
    endTime: row.end_ms === null ? undefined : timestampFromMs(row.end_ms),
  });
}

export function listIterations(
  views: Views,
  caller: Caller,
  request: Paging & { readonly runningOnly: boolean },
): { iterations: TfDataIteration[]; nextPageToken: string } {
  const running = request.runningOnly ? "AND end_ms IS NULL" : "";
  const sql = `${ITERATIONS} WHERE ${SEEN} AND i.id <= ? ${running} ORDER BY i.id DESC LIMIT ?`;
  const { rows, nextPageToken } = pageOf<IterationRow>(views, caller, sql, request);
  return { iterations: rows.map((row) => iterationOf(views, row)), nextPageToken };
}

export function requireIteration(
  views: Views,
  caller: Caller,
  { iterationId, jobName }: { readonly iterationId: bigint; readonly jobName: string },
): TfDataIteration {
  const sql = `${ITERATIONS} WHERE ${SEEN} AND ${jobName ? "name" : "i.id"} = ? ORDER BY owner = ? DESC, i.id DESC LIMIT 1`;
  const row = views.get<IterationRow>(sql, ...seenBy(caller), jobName || iterationId, ownerFor(caller));
  if (!row && jobName)
    throw new Refusal("not-found", `no tf.data job named ${quoted(jobName)} has had an iteration`);
  if (!row) throw new Refusal("not-found", `there is no tf.data iteration ${iterationId}`);
  const tasks = views
    .all<Numbers<"id" | "state" | "round" | "loss" | "splits_lost"> & { worker: string }>(
      "SELECT * FROM tf_tasks WHERE iteration = ? ORDER BY id",
      row.id,
    )
    .map((task) =>
      create(TfDataTaskSchema, {
        taskId: task.id,
        workerAddress: task.worker,
        state: task.state,
        startingRound: BigInt(task.round),
        lossCause: task.loss,
        splitsLost: task.splits_lost === 1,
      }),
    );
  return { ...iterationOf(views, row), tasks };
}

export function listWorkers(views: Views, caller: Caller, includeDropped: boolean): TfDataWorker[] {
  return views
    .all<
      Numbers<"legacy" | "dropped" | "change_ms" | "tasks"> & {
        address: string;
        owner: string;
        spec: Uint8Array;
      }
    >(
      `SELECT w.*, (SELECT count(*) FROM tf_tasks WHERE worker = address AND legacy = w.legacy AND ${TASK_IS_LIVE}) AS tasks
       FROM tf_workers w WHERE ${SEEN} AND dropped <= ? ORDER BY address, legacy`,
      ...seenBy(caller),
      Number(includeDropped),
    )
    .map((row) =>
      create(TfDataWorkerSchema, {
        workerId: workerId(row.address),
        legacy: row.legacy === 1,
        spec: fromBinary(TfDataWorkerSpecSchema, row.spec),
        owner: row.owner,
        dropped: row.dropped === 1,
        taskCount: row.tasks,
        changeTime: timestampFromMs(row.change_ms),
      }),
    );
}

export function listDatasets(
  views: Views,
  caller: Caller,
  request: Paging,
): { datasets: TfDataDataset[]; nextPageToken: string } {
  const sql = `SELECT position AS id FROM tf_datasets WHERE ${SEEN} AND position <= ? ORDER BY position DESC LIMIT ?`;
  const { rows, nextPageToken } = pageOf(views, caller, sql, request);
  const datasets = rows.flatMap(({ id }) => {
    const { area, time: registerTime } = eventAt(views, id) ?? {};
    if (area?.case !== "tfData" || area.value.kind.case !== "tfDataDatasetRegistered") return [];
    const { $typeName, ...dataset } = area.value.kind.value;
    return create(TfDataDatasetSchema, {
      ...dataset,
      legacy: area.value.legacy,
      owner: area.value.owner,
      registerTime,
    });
  });
  return { datasets, nextPageToken };
}
