import { ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { add, amountOf, parseResources, subtract, type Tally } from "../../capacity/resources.js";
import { type Node, nodeKey } from "../../capacity/state.js";
import { hostsPerSlice } from "../../reservations/accelerators.js";
import { hostsOf, isEnding, isLive } from "../../reservations/reservation.js";
import { type Booking, CLOSED, heldNodes } from "../../reservations/state.js";
import { jobsOn } from "../reserving/scope.js";
import type { State } from "../state.js";

const { WAITING, ACTIVE } = ReservationState;

function insist(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(`broken invariant: ${otherwise}`);
}

function checkBooking(state: State, { reservation, started }: Booking): Node[] {
  const { fullName, spec } = reservation;
  const nodes = heldNodes(state.capacity, reservation);
  if (isEnding(reservation)) return nodes;
  const isHolding = isLive(reservation) && reservation.state !== WAITING;
  const wanted = isHolding ? spec.sliceCount * hostsPerSlice(spec.accelerator) : 0;
  insist(
    nodes.length === wanted && hostsOf(reservation).length === wanted,
    `${fullName} holds ${nodes.length} hosts of ${wanted}`,
  );
  insist(isHolding || Object.keys(reservation.resources).length === 0, `${fullName} is charged for nothing`);
  const mark = fullName + (reservation.state === ACTIVE ? "" : CLOSED);
  insist(
    nodes.every((node) => node.reservation === mark),
    `the hosts of ${fullName} are marked wrongly`,
  );
  const isAlone = jobsOn(state, nodes).every(({ shape }) => shape.reservation === fullName);
  insist(!started || isAlone, `another job runs inside ${fullName}`);
  return nodes;
}

function checkCharges({ jobs, reservations }: State): void {
  for (const [name, { held, sets }] of jobs.queues) {
    const owed: Tally = new Map();
    for (const { reservation } of reservations.byName.values())
      if (reservation.spec.queue === name) add(owed, parseResources(reservation.resources, "resources"));
    for (const { run, shape } of [...sets.values()].flatMap((set) => [...set.jobs]))
      for (const pod of (shape.reservation === "" && run?.pods) || [])
        if (pod.phase !== "exited") add(owed, pod.requests);
    subtract(owed, held);
    insist(
      [...owed.keys()].every((resource) => amountOf(owed, resource) === 0n),
      `queue ${name} is charged wrongly`,
    );
  }
}

/** Throws if a host is leaked or held twice, or a job is on the wrong side of a reservation. */
export function checkReservations(state: State): void {
  const { reservations, capacity, jobs } = state;
  const held = [...reservations.byName.values()].flatMap((booking) => checkBooking(state, booking));
  insist(new Set(held).size === held.length, "a host is held twice");
  for (const node of capacity.nodes.values())
    insist(node.reservation === "" || held.includes(node), `${nodeKey(node)} is held by nobody`);
  for (const { id, shape, run, fate } of jobs.byId.values()) {
    if (shape.reservation === "") continue;
    const reservation = reservations.byName.get(shape.reservation)?.reservation;
    insist(
      reservation !== undefined && (isLive(reservation) || fate !== undefined),
      `job ${id} outlives its reservation`,
    );
    const isInside = run?.pods.every(
      ({ node, phase }) => phase === "exited" || node.reservation.startsWith(shape.reservation),
    );
    insist(isInside ?? true, `job ${id} runs outside its reservation`);
  }
  for (const booking of reservations.byHostJob.values())
    insist(
      reservations.byName.get(booking.reservation.fullName) === booking,
      "a script's job is remembered for ever",
    );
  checkCharges(state);
}
