import { create, fromBinary } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { taskCountOf } from "../../domain/coordination/config.js";
import { invalid, quoted, Refusal } from "../../domain/refusal.js";
import {
  BlameSchema,
  type CoordinatorCreated,
  type CoordinatorState,
} from "../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  CoordinatorSchema,
  type ListCoordinatorsRequest,
  TaskState,
} from "../../gen/muster/v1/coordinator_service_pb.js";
import type { Views } from "../views.js";
import { eventAt } from "./events.js";
import type { JobFilter } from "./job-list.js";
import { requireJob, submissionsOf } from "./jobs.js";

const DEFAULT_PAGE_SIZE = 100;
const MAX_PAGE_SIZE = 1000;
const COORDINATORS = `SELECT coordinator, id, owner, job_id AS jobId, queue, state, fail_ms AS failMs, end_ms AS endMs, blame
  FROM coordinators`;

export interface CoordinatorRow {
  readonly coordinator: number;
  readonly id: string;
  readonly owner: string;
  readonly jobId: string | null;
  readonly queue: string | null;
  readonly state: CoordinatorState;
  readonly failMs: number | null;
  readonly endMs: number | null;
  readonly blame: Uint8Array | null;
}

export function timeOrNone(ms: number | null | undefined): Timestamp | undefined {
  return ms ? timestampFromMs(ms) : undefined;
}

export function findCoordinator(views: Views, id: string): CoordinatorRow | undefined {
  return views.get(`${COORDINATORS} WHERE id = ?`, id);
}

/** Oldest first. */
export function coordinatorsOfJob(views: Views, jobId: string): CoordinatorRow[] {
  return views.all(`${COORDINATORS} WHERE job_id = ? ORDER BY coordinator`, jobId);
}

/** By a prefix of its id, or of its job's for that of the job's latest run. */
export function requireCoordinator(views: Views, given: string): CoordinatorRow {
  const range = { from: given.toLowerCase(), to: given && `${given.toLowerCase()}~` };
  const matches = views.all<CoordinatorRow>(
    `${COORDINATORS} WHERE coordinator IN (
       SELECT coordinator FROM coordinators WHERE id >= :from AND id < :to
       UNION SELECT max(coordinator) FROM coordinators WHERE job_id >= :from AND job_id < :to GROUP BY job_id
     ) LIMIT 2`,
    range,
  );
  const [row, other] = matches;
  if (!row)
    throw new Refusal("not-found", `${quoted(given)} names no coordinator, and no job that has had one`);
  if (other) throw new Refusal("invalid", `more than one id starts with ${quoted(given)}; give more of it`);
  return row;
}

export function creationOf(views: Views, { coordinator }: CoordinatorRow): CoordinatorCreated | undefined {
  const area = eventAt(views, coordinator)?.area;
  const kind = area?.case === "coordination" ? area.value.kind : undefined;
  return kind?.case === "coordinatorCreated" ? kind.value : undefined;
}

/** Without its tasks and barriers. */
export function outlineOf(views: Views, row: CoordinatorRow): Coordinator {
  const { config, run, port } = creationOf(views, row) ?? {};
  const counts = views.get<{ connected: number; createMs: number }>(
    `SELECT (SELECT count(*) FROM coordinator_tasks WHERE coordinator = :c AND state = ${TaskState.CONNECTED}) AS connected,
       time_ms AS createMs FROM events WHERE position = :c`,
    { c: row.coordinator },
  );
  const job = run && submissionsOf(views, [run.jobId]).get(run.jobId);
  return create(CoordinatorSchema, {
    ...{ jobName: job?.spec?.name, jobNumber: job?.number },
    ...{ id: row.id, state: row.state, owner: row.owner, run, config, address: port?.address },
    createTime: timeOrNone(counts?.createMs),
    failTime: timeOrNone(row.failMs),
    endTime: timeOrNone(row.endMs),
    blame: row.blame ? fromBinary(BlameSchema, row.blame) : undefined,
    taskCount: config && taskCountOf(config),
    connectedCount: row.endMs === null ? counts?.connected : 0,
  });
}

export function listCoordinators(
  views: Views,
  { includeEnded, jobId, pageSize, pageToken }: ListCoordinatorsRequest,
  visibleTo: JobFilter["visibleTo"],
): { coordinators: Coordinator[]; nextPageToken: string } {
  if (!/^\d{0,15}$/.test(pageToken)) throw invalid("pageToken", "is not one that this call gave");
  const size = Math.min(pageSize || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
  const conditions = [
    "coordinator < :before",
    ...(includeEnded ? [] : ["end_ms IS NULL"]),
    ...(jobId ? ["job_id = :jobId"] : []),
    ...(visibleTo ? ["(owner = :owner OR queue IN (SELECT value FROM json_each(:queues)))"] : []),
  ];
  const rows = views.all<CoordinatorRow>(
    `${COORDINATORS} WHERE ${conditions.join(" AND ")} ORDER BY coordinator DESC LIMIT :limit`,
    {
      before: Number(pageToken || Number.MAX_SAFE_INTEGER),
      jobId: jobId && requireJob(views, jobId).id,
      owner: visibleTo?.owner ?? "",
      queues: JSON.stringify(visibleTo?.queues ?? []),
      limit: size + 1,
    },
  );
  return {
    coordinators: rows.slice(0, size).map((row) => outlineOf(views, row)),
    nextPageToken: rows.length > size ? String(rows[size - 1]?.coordinator) : "",
  };
}
