import { timestampMs } from "@bufbuild/protobuf/wkt";
import { ReservationCause, ReservationState } from "../../gen/muster/v1/reservation_pb.js";
import type { Draft } from "../decision.js";
import { timeText } from "./check-spec.js";
import { ending, reservationEvent } from "./events.js";
import type { Booking, Reservations } from "./state.js";

function alarmOf({ reservation: { state, spec }, due }: Booking): number {
  const time = due ? spec.startByTime : spec.startAfterTime;
  return time && state === ReservationState.WAITING ? timestampMs(time) : Number.POSITIVE_INFINITY;
}

/** When time alone will next change a reservation. Infinite if it never will. */
export function nextAlarmMs({ byName }: Reservations): number {
  let next = Number.POSITIVE_INFINITY;
  for (const booking of byName.values()) next = Math.min(next, alarmOf(booking));
  return next;
}

/** Lets in those whose time has come, and fails those whose time has passed. */
export function ringAlarms({ byName }: Reservations, nowMs: number): Draft[] {
  const events: Draft[] = [];
  for (const booking of byName.values()) {
    if (alarmOf(booking) > nowMs) continue;
    const { reservation } = booking;
    const by = reservation.spec.startByTime;
    const kind =
      by && timestampMs(by) <= nowMs
        ? ending(ReservationState.FAILING, ReservationCause.EXPIRED, `it was not granted by ${timeText(by)}`)
        : ({ case: "reservationDue", value: {} } as const);
    events.push(reservationEvent(reservation, kind));
  }
  return events;
}
