import { ReservationCause, ReservationState, ReservationVerb } from "../../gen/muster/v1/reservation_pb.js";
import type { Caller } from "../access/caller.js";
import type { Verb } from "../access/permissions.js";
import { quoted, Refusal } from "../refusal.js";
import type { Scope } from "./create.js";
import { ending } from "./events.js";
import { chooseReservation } from "./names.js";
import type { Opening } from "./operation.js";
import { isLive, type Reserved, stateName } from "./reservation.js";

const { ACTIVE, RESETTING, SUSPENDING, DELETING } = ReservationState;

export function findReservation(scope: Scope, caller: Caller, name: string, verb: Verb): Reserved {
  const { byName } = scope.reservations;
  const exact = byName.get(name);
  const all = (exact ? [exact] : [...byName.values()]).map(({ reservation }) => reservation);
  return chooseReservation(all, name, caller, scope.queueNamed, verb);
}

/** Such as `reservation "train" is suspended (node a was lost)`. */
export function standing(reservation: Reserved): string {
  const { spec, end } = reservation;
  return `reservation ${quoted(spec.name)} is ${stateName(reservation)}${end ? ` (${end.message})` : ""}`;
}

/** A reset during a reset starts it again, and both end together. */
export function resetReservation(scope: Scope, caller: Caller, name: string): Opening {
  const reservation = findReservation(scope, caller, name, "cancel");
  if (reservation.state !== ACTIVE && reservation.state !== RESETTING)
    throw new Refusal("wrong-state", `${standing(reservation)}; only an active one can be reset`);
  return { reservation, verb: ReservationVerb.RESET, kind: { case: "reservationResetRequested", value: {} } };
}

export function deleteReservation(scope: Scope, caller: Caller, name: string, force: boolean): Opening {
  const reservation = findReservation(scope, caller, name, "cancel");
  if (!force && isLive(reservation) && reservation.slices.length > 0) {
    const advice = "deleting it stops all that runs on its hosts, so that needs force (--force)";
    throw new Refusal("wrong-state", `${standing(reservation)}; ${advice}`);
  }
  const kind = ending(DELETING, ReservationCause.USER, `deleted by ${caller.user}`);
  return { reservation, verb: ReservationVerb.DELETE, kind };
}

/** Slices are held together, so giving up one suspends the reservation. */
export function releaseSlice(scope: Scope, caller: Caller, name: string, sliceName: string): Opening {
  const reservation = findReservation(scope, caller, name, "cancel");
  if (!reservation.slices.some((slice) => slice.name === sliceName))
    throw new Refusal("not-found", `there is no slice ${quoted(sliceName)}: ${standing(reservation)}`);
  const { state, end } = reservation;
  const kind = end
    ? ending(state, end.cause, end.message)
    : ending(SUSPENDING, ReservationCause.USER, `${caller.user} deleted its slice ${sliceName}`);
  return { reservation, verb: ReservationVerb.RELEASE, kind, sliceName };
}
