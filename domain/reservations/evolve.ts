import type { Event } from "../../gen/muster/v1/event_pb.js";
import { type ReservationEvent, ReservationState } from "../../gen/muster/v1/reservation_pb.js";
import { add, parseResources, subtract, type Tally } from "../capacity/resources.js";
import { type Capacity, markChanged, type Node, nodeKey } from "../capacity/state.js";
import { hostsOf, type Reserved, reservationAfter } from "./reservation.js";
import { type Booking, CLOSED, heldNodes, type Reservations } from "./state.js";

/** What each queue is charged for. */
type Accounts = ReadonlyMap<string, { readonly held: Tally }>;

function grantedNodes({ nodes }: Capacity, reservation: Reserved): Node[] {
  return hostsOf(reservation).map((host) => {
    const node = nodes.get(nodeKey({ cluster: reservation.spec.cluster, name: host.node }));
    if (node?.reservation !== "") throw new Error(`${reservation.fullName} cannot hold node ${host.node}`);
    return node;
  });
}

function mark(capacity: Capacity, nodes: readonly Node[], holder: string): void {
  for (const node of nodes) {
    node.reservation = holder;
    markChanged(capacity, node);
  }
}

/** Takes a reservation's hosts, jobs and charge out of the state. */
function takeOut(
  reservations: Reservations,
  capacity: Capacity,
  held: Tally,
  { reservation }: Booking,
  nodes: readonly Node[],
): void {
  mark(capacity, nodes, "");
  subtract(held, parseResources(reservation.resources, "resources"));
  for (const { jobId } of hostsOf(reservation)) reservations.byHostJob.delete(jobId);
}

function putIn(
  reservations: Reservations,
  capacity: Capacity,
  held: Tally,
  booking: Booking,
  nodes: readonly Node[],
): void {
  const { reservation } = booking;
  mark(capacity, nodes, reservation.fullName + (reservation.state === ReservationState.ACTIVE ? "" : CLOSED));
  add(held, parseResources(reservation.resources, "resources"));
  for (const { jobId } of hostsOf(reservation)) if (jobId !== "") reservations.byHostJob.set(jobId, booking);
}

export function evolveReservations(
  reservations: Reservations,
  capacity: Capacity,
  queues: Accounts,
  event: ReservationEvent,
  time: Event["time"],
): void {
  const { fullName, kind } = event;
  if (kind.case === "reservationOperationCancelled" || kind.case === "reservationOperationDeleted") return;
  const booking = reservations.byName.get(fullName);
  if (kind.case === "reservationRequested" && !booking) {
    const told = reservationAfter(undefined, event, time);
    const reservation = { ...told, spec: { ...told.spec, labels: {}, origin: undefined } };
    reservations.byName.set(fullName, { reservation, due: !told.spec.startAfterTime, started: false });
    return;
  }
  if (booking?.reservation.id !== event.reservationId)
    throw new Error(`${kind.case} does not fit ${fullName}`);

  const held = queues.get(booking.reservation.spec.queue)?.held ?? new Map();
  // Only the jobs change when the script goes to further hosts, so the scheduler need not read every host again.
  const isSequel = kind.case === "reservationHostsStarted" && kind.value.firstHost > 0;
  let nodes = isSequel ? [] : heldNodes(capacity, booking.reservation);
  takeOut(reservations, capacity, held, booking, nodes);
  booking.reservation = reservationAfter(booking.reservation, event, time);
  if (kind.case === "reservationDue") booking.due = true;
  if (kind.case === "reservationGranted") nodes = grantedNodes(capacity, booking.reservation);
  if (kind.case === "reservationHostsStarted") {
    const { firstHost, jobIds, goesOn } = kind.value;
    booking.started = true;
    if (goesOn) booking.nextHost = firstHost + jobIds.length;
    else delete booking.nextHost;
  }
  if (kind.case === "reservationResetRequested") booking.started = false;
  if (kind.case !== "reservationEnded") putIn(reservations, capacity, held, booking, nodes);
  if (booking.reservation.state === ReservationState.DELETED) reservations.byName.delete(fullName);
}
