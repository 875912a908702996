import type { Database } from "better-sqlite3";
import { type Reserved, reservationAfter } from "../domain/reservations/reservation.js";
import { decode } from "../domain/wire/decode.js";
import { encode } from "../domain/wire/encode.js";
import {
  type Reservation,
  type ReservationEvent,
  ReservationSchema,
  ReservationState,
} from "../gen/muster/v1/reservation_pb.js";
import type { Projection } from "./projection.js";

function slicesProjector(db: Database): (event: ReservationEvent, reservation: Reserved) => void {
  const put = db.prepare("REPLACE INTO reserved_slices VALUES (?, ?, ?, ?)");
  const drop = db.prepare("DELETE FROM reserved_slices WHERE reservation = ?");
  return ({ kind }, { id, spec, slices }) => {
    if (kind.case === "reservationEnded") drop.run(id);
    if (kind.case !== "reservationGranted") return;
    for (const { name } of slices) put.run(spec.project, spec.cluster, name, id);
  };
}

/** `reservations` has what never changes, `reservation_versions` the rest, and `reserved_slices` what is held now. */
export const reservationsProjection: Projection = {
  schema: `
    CREATE TABLE reservations (
      position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, full_name TEXT NOT NULL, name TEXT NOT NULL,
      project TEXT NOT NULL, cluster TEXT NOT NULL, queue TEXT NOT NULL, owner TEXT NOT NULL, deleted_position INTEGER
    );
    CREATE INDEX reservations_by_name ON reservations (name);
    CREATE TABLE reservation_versions (
      id TEXT NOT NULL, position INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (id, position)
    );
    CREATE TABLE reserved_slices (
      project TEXT NOT NULL, cluster TEXT NOT NULL, name TEXT NOT NULL, reservation TEXT NOT NULL,
      PRIMARY KEY (project, cluster, name)
    );`,

  prepare(db) {
    const latest = db
      .prepare<[string], Uint8Array>(
        "SELECT data FROM reservation_versions WHERE id = ? ORDER BY position DESC",
      )
      .pluck();
    const add = db.prepare("INSERT INTO reservations VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)");
    const keep = db.prepare("INSERT INTO reservation_versions VALUES (?, ?, ?)");
    const remove = db.prepare("UPDATE reservations SET deleted_position = ? WHERE id = ?");
    const projectSlices = slicesProjector(db);
    // A reservation's events come in runs, and one of thousands of hosts is slow to decode.
    let last: Reserved | undefined;

    function latestOf(id: string): Reservation | undefined {
      if (last?.id === id) return last;
      const bytes = latest.get(id);
      return bytes && decode(ReservationSchema, bytes);
    }

    return ({ position, event: { area, time } }, tags) => {
      if (area.case !== "reservations") return;
      const before = latestOf(area.value.reservationId);
      const reservation = reservationAfter(before, area.value, time);
      const { id, fullName, spec, owner, state } = reservation;
      const { kind } = area.value;
      tags.queue = spec.queue;
      if (kind.case === "reservationOperationCancelled" || kind.case === "reservationOperationDeleted")
        return;
      if (!before) add.run(position, id, fullName, spec.name, spec.project, spec.cluster, spec.queue, owner);
      keep.run(id, position, encode(ReservationSchema, reservation));
      last = reservation;
      if (state === ReservationState.DELETED) remove.run(position, id);
      projectSlices(area.value, reservation);
    };
  },
};
