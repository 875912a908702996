import { timeOf } from "../domain/entry.js";
import type { Projection } from "./projection.js";

/** What each grant held, from when to when. `nodes` and `requests` are JSON: names, and quantities for them all. */
export const reservationHoldsProjection: Projection = {
  schema: `
    CREATE TABLE reservation_holds (
      from_position INTEGER PRIMARY KEY, from_ms INTEGER NOT NULL, to_position INTEGER, to_ms INTEGER,
      reservation TEXT NOT NULL, nodes TEXT NOT NULL, requests TEXT NOT NULL
    );
    CREATE INDEX reservation_holds_by_end ON reservation_holds (to_position);`,

  prepare(db) {
    const open = db.prepare("INSERT INTO reservation_holds VALUES (?, ?, NULL, NULL, ?, ?, ?)");
    const close = db.prepare(
      "UPDATE reservation_holds SET to_position = ?, to_ms = ? WHERE to_position IS NULL AND reservation = ?",
    );
    return ({ position, event }) => {
      if (event.area.case !== "reservations") return;
      const { reservationId, kind } = event.area.value;
      if (kind.case !== "reservationGranted" && kind.case !== "reservationEnded") return;
      close.run(position, timeOf(event), reservationId);
      if (kind.case === "reservationEnded") return;
      const nodes = kind.value.slices.flatMap(({ hosts }) => hosts.map(({ node }) => node));
      open.run(
        position,
        timeOf(event),
        reservationId,
        JSON.stringify(nodes),
        JSON.stringify(kind.value.resources),
      );
    };
  },
};
