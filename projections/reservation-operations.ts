import { timeOf } from "../domain/entry.js";
import { type ReservationEvent, ReservationState, ReservationVerb } from "../gen/muster/v1/reservation_pb.js";
import type { Projection } from "./projection.js";

const { CREATE, RESET, DELETE, RELEASE } = ReservationVerb;

/** The verbs of the operations that an event ends, and with what error. */
function outcomeOf({ kind }: ReservationEvent): [verbs: ReservationVerb[], error: string] {
  switch (kind.case) {
    case "reservationRequested":
      return [[CREATE], ""];
    case "reservationReady":
      return [[RESET], ""];
    case "reservationEnding":
      return [[RESET], `the reservation ended during the reset: ${kind.value.end?.message}`];
    case "reservationEnded":
      return [kind.value.state === ReservationState.DELETED ? [DELETE, RELEASE] : [RELEASE], ""];
    default:
      return [[], ""];
  }
}

const CANCELLED = "the operation was cancelled; what it had ordered on the hosts goes on";

/** An operation is unfinished while its `end_position` is null. */
export const reservationOperationsProjection: Projection = {
  schema: `
    CREATE TABLE reservation_operations (
      position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, reservation TEXT NOT NULL, verb INTEGER NOT NULL,
      slice_name TEXT NOT NULL, create_ms INTEGER NOT NULL, end_position INTEGER, end_ms INTEGER,
      error TEXT NOT NULL DEFAULT '', cancelled INTEGER NOT NULL DEFAULT 0, deleted INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX unfinished_operations ON reservation_operations (reservation) WHERE end_position IS NULL;`,

  prepare(db) {
    const add = db.prepare(
      "INSERT INTO reservation_operations (position, id, reservation, verb, slice_name, create_ms) VALUES (?, ?, ?, ?, ?, ?)",
    );
    const finishing = "UPDATE reservation_operations SET end_position = ?, end_ms = ?, error = ?";
    const finish = db.prepare(`${finishing} WHERE reservation = ? AND verb = ? AND end_position IS NULL`);
    const cancel = db.prepare(`${finishing}, cancelled = 1 WHERE id = ? AND end_position IS NULL`);
    const remove = db.prepare("UPDATE reservation_operations SET deleted = 1 WHERE id = ?");

    return ({ position, event }) => {
      if (event.area.case !== "reservations") return;
      const { reservationId, operation, kind } = event.area.value;
      const ms = timeOf(event);
      if (operation) add.run(position, operation.id, reservationId, operation.verb, operation.sliceName, ms);
      if (kind.case === "reservationOperationCancelled")
        cancel.run(position, ms, CANCELLED, kind.value.operationId);
      if (kind.case === "reservationOperationDeleted") remove.run(kind.value.operationId);
      const [verbs, error] = outcomeOf(event.area.value);
      for (const verb of verbs) finish.run(position, ms, error, reservationId, verb);
    };
  },
};
