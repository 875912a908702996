import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { hostsOf, isLive, type Reserved } from "../../domain/reservations/reservation.js";
import { decode } from "../../domain/wire/decode.js";
import {
  type ReservationOperation,
  ReservationOperationSchema,
  ReservationSchema,
  ReservationState,
} from "../../gen/muster/v1/reservation_pb.js";
import type { Views } from "../views.js";
import type { JobFilter } from "./job-list.js";
import { findJob, hasEnded, readJob } from "./jobs.js";
import { NOW } from "./now.js";

/** What is empty or left out does not narrow it. */
export interface ReservationFilter extends Pick<JobFilter, "visibleTo"> {
  readonly project?: string;
  readonly cluster?: string;
  readonly queue?: string;
}

/** A reservation or an operation, and the position of the event that began it. */
export interface Listed {
  readonly id: string;
  readonly position: number;
}

export type Operation = ReservationOperation & { readonly reservation: Reserved };

const FILTER = `:project IN (project, '') AND :cluster IN (cluster, '') AND :queue IN (queue, '')
  AND (:owner IS NULL OR owner = :owner OR queue IN (SELECT value FROM json_each(:queues)))`;
const EXISTS = "position <= :at AND (deleted_position IS NULL OR deleted_position > :at)";

function parametersOf({ project = "", cluster = "", queue = "", visibleTo }: ReservationFilter): object {
  return {
    project,
    cluster,
    queue,
    owner: visibleTo?.owner ?? null,
    queues: JSON.stringify(visibleTo?.queues ?? []),
  };
}

function noteProblems(views: Views, reservation: Reserved, at: number): void {
  for (const host of hostsOf(reservation)) {
    const row = host.jobId === "" ? undefined : findJob(views, host.jobId);
    if (row && hasEnded(row.state)) host.problem = readJob(views, row, at).failure?.message ?? "";
  }
}

/** `id` is that of a reservation that had been requested by then. */
export function readReservation(views: Views, id: string, at = NOW): Reserved {
  const sql = "SELECT data FROM reservation_versions WHERE id = ? AND position <= ? ORDER BY position DESC";
  const row = views.get<{ data: Uint8Array }>(sql, id, at);
  if (!row) throw new Error(`reservation ${id} has no version at ${at}`);
  const reservation = decode(ReservationSchema, row.data) as Reserved;
  if (isLive(reservation) && reservation.state !== ReservationState.RESETTING)
    noteProblems(views, reservation, at);
  return reservation;
}

/** Those with this name or full name. */
export function reservationsNamed(views: Views, name: string, at = NOW): Reserved[] {
  const short = name.slice(name.lastIndexOf("/") + 1);
  const sql = `SELECT id FROM reservations WHERE name = :short AND :name IN (name, full_name) AND ${EXISTS}`;
  return views.all<Listed>(sql, { short, name, at }).map(({ id }) => readReservation(views, id, at));
}

/** Oldest first, from the position `from` on. */
export function listReservations(views: Views, filter: ReservationFilter, from: number, at = NOW): Listed[] {
  const sql = `SELECT id, position FROM reservations WHERE position >= :from AND ${EXISTS} AND ${FILTER} ORDER BY position`;
  return views.all(sql, { ...parametersOf(filter), from, at });
}

export function holderOfSlice(
  views: Views,
  project: string,
  cluster: string,
  name: string,
): Reserved | undefined {
  const sql = "SELECT reservation AS id FROM reserved_slices WHERE project = ? AND cluster = ? AND name = ?";
  const row = views.get<Listed>(sql, project, cluster, name);
  return row && readReservation(views, row.id);
}

interface OperationRow {
  readonly reservation: string;
  readonly verb: number;
  readonly slice_name: string;
  readonly create_ms: number;
  readonly end_position: number | null;
  readonly end_ms: number | null;
  readonly error: string;
  readonly cancelled: number;
  readonly deleted: number;
}

/** A repeated request still gets its operation after that has been deleted. */
export function findOperation(views: Views, id: string, evenIfDeleted = false): Operation | undefined {
  const row = views.get<OperationRow>("SELECT * FROM reservation_operations WHERE id = ?", id);
  if (!row || (row.deleted && !evenIfDeleted)) return undefined;
  const operation = create(ReservationOperationSchema, {
    id,
    verb: row.verb,
    sliceName: row.slice_name,
    createTime: timestampFromMs(row.create_ms),
    endTime: row.end_ms === null ? undefined : timestampFromMs(row.end_ms),
    error: row.error,
    cancelled: row.cancelled === 1,
  });
  return { ...operation, reservation: readReservation(views, row.reservation, row.end_position ?? NOW) };
}

export function listOperations(
  views: Views,
  filter: ReservationFilter,
  from: number,
  limit: number,
): Listed[] {
  const sql = `SELECT o.id, o.position FROM reservation_operations o CROSS JOIN reservations r ON r.id = o.reservation
    WHERE o.position >= :from AND NOT deleted AND ${FILTER} ORDER BY o.position LIMIT :limit`;
  return views.all(sql, { ...parametersOf(filter), from, limit });
}
