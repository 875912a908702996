import { create } from "@bufbuild/protobuf";
import { type Explanation, ExplanationSchema, HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import { ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { formatAmount } from "../../capacity/resources.js";
import type { Job } from "../../jobs/state.js";
import { quoted } from "../../refusal.js";
import { hostsPerSlice } from "../../reservations/accelerators.js";
import { timeText } from "../../reservations/check-spec.js";
import { isEnding, type Reserved, stateName } from "../../reservations/reservation.js";
import { type Slice, slicesOf } from "../../reservations/slices.js";
import { type Booking, heldNodes, holderOf } from "../../reservations/state.js";
import { standing } from "../../reservations/steer.js";
import { plural } from "../../text.js";
import type { Hold } from "../explaining/assess.js";
import type { State } from "../state.js";
import { flawOf, isFree, suitableSlices, totalOf } from "./choice.js";
import { type Verdict, walkLine } from "./line.js";
import { unconfirmedHosts } from "./provision.js";
import { jobsOn } from "./scope.js";

const { WAITING, PROVISIONING, RESETTING, ACTIVE } = ReservationState;
const HOST_FLAWS = {
  owner:
    "takes only the jobs of admins and of its agent's user: start the agent as root, or with --run-as self",
  unwell: "is unwell",
  draining: "is draining",
  leaving: "will leave too soon",
};
const MAX_NAMED = 3;
const MAX_SLICES_SHOWN = 20;

function some(names: readonly string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}

function sliceStanding(state: State, reservation: Reserved, slice: Slice, nowMs: number): string {
  const flaw = flawOf(reservation, slice, nowMs);
  const holder = slice.hosts.map((host) => holderOf(state.reservations, host)).find(Boolean)?.reservation;
  if (flaw === "incomplete")
    return `has ${plural(slice.hosts.length, "host")}, and needs ${hostsPerSlice(reservation.spec.accelerator)}`;
  if (flaw) return `has a host that ${HOST_FLAWS[flaw]}`;
  if (holder) return `is held by ${holder.fullName}, which is ${stateName(holder)}`;
  return isFree(slice) ? "is free" : "has a host that is not being heard from";
}

function holdOf(state: State, reservation: Reserved, verdict: Verdict, nowMs: number): Hold | undefined {
  const { spec } = reservation;
  const suitable = suitableSlices(state, reservation, nowMs);
  const asks = `it asks for ${plural(spec.sliceCount, "slice")} of ${spec.accelerator}`;
  switch (verdict.kind) {
    case "grant":
      return undefined;
    case "early": {
      const message = `it may not start before ${spec.startAfterTime && timeText(spec.startAfterTime)}`;
      return { kind: HoldKind.START_TIME, message };
    }
    case "cordoned":
      return { kind: HoldKind.CORDON, message: `queue ${quoted(spec.queue)} is cordoned` };
    case "behind":
      return { kind: HoldKind.ROOM_CLAIMED, message: `${verdict.first.fullName} is ahead of it in line` };
    case "too-few": {
      const message = `${asks}, and cluster ${quoted(spec.cluster)} has ${suitable.length} that it could use`;
      return { kind: HoldKind.NO_NODE, message };
    }
    case "limit": {
      const { limit, allowed, held } = verdict.limit;
      const { resource } = limit;
      const amount = (millis = 0n): string => formatAmount(resource, millis);
      const message =
        `queue ${quoted(spec.queue)} is limited to ${amount(allowed)} of ${resource}; it holds ` +
        `${amount(held)}, and the slices have ${amount(totalOf(verdict.slices).get(resource))}`;
      return { kind: HoldKind.QUEUE_LIMIT, message };
    }
    case "full": {
      const message = `${asks}, and the free ones are ${suitable.filter(isFree).length} of ${suitable.length}`;
      return { kind: HoldKind.NO_ROOM, message };
    }
  }
}

function explainWaiting(state: State, reservation: Reserved, nowMs: number): Explanation {
  const { cluster, accelerator, startByTime } = reservation.spec;
  const line = [...walkLine(state, nowMs)].filter(
    ([{ spec }]) => spec.cluster === cluster && spec.accelerator === accelerator,
  );
  const place = line.findIndex(([each]) => each === reservation);
  const verdict = line[place]?.[1];
  const hold = verdict && holdOf(state, reservation, verdict, nowMs);
  const slices = slicesOf(state.capacity, cluster, accelerator);
  const details = slices
    .slice(0, MAX_SLICES_SHOWN)
    .map((slice) => `Slice ${slice.name} ${sliceStanding(state, reservation, slice, nowMs)}.`);
  if (slices.length > MAX_SLICES_SHOWN) details.push(`There are ${slices.length} such slices in all.`);
  if (slices.length === 0)
    details.push(
      `Add hosts with: muster agent --cluster ${cluster} --accelerator ${accelerator} --slice NAME`,
    );
  if (startByTime) details.push(`It fails if it still waits at ${timeText(startByTime)}.`);
  return create(ExplanationSchema, {
    summary: hold ? `It waits: ${hold.message}.` : "It is about to be granted.",
    holds: hold ? [hold] : [],
    placeInQueue: place + 1,
    readyJobs: line.length,
    details,
  });
}

/** What a reservation that is between two states is waiting for. */
function awaited(state: State, { reservation, started }: Booking): string {
  if (started && !isEnding(reservation))
    return `${some(unconfirmedHosts(state, reservation))} to confirm that the script has started`;
  const present = jobsOn(state, heldNodes(state.capacity, reservation)).map(({ id }) => id);
  return `${plural(present.length, "job")} to leave its hosts (${some(present)})`;
}

/** Undefined if it has been deleted. */
export function explainReservation(state: State, fullName: string, nowMs: number): Explanation | undefined {
  const booking = state.reservations.byName.get(fullName);
  if (!booking) return undefined;
  const { reservation } = booking;
  if (reservation.state === WAITING) return explainWaiting(state, reservation, nowMs);
  const isPassing =
    reservation.state === PROVISIONING || reservation.state === RESETTING || isEnding(reservation);
  const why = reservation.end ? ` (${reservation.end.message})` : "";
  const waits = isPassing ? `, and waits for ${awaited(state, booking)}` : "";
  const details = heldNodes(state.capacity, reservation)
    .filter(({ agent }) => !agent.heard)
    .slice(0, MAX_SLICES_SHOWN)
    .map(({ name }) => `Node ${name} is not being heard from.`);
  if (reservation.end && !isPassing)
    details.push("It holds nothing, and will not start again. Delete it, and create another.");
  return create(ExplanationSchema, { summary: `It is ${stateName(reservation)}${why}${waits}.`, details });
}

/** For a job whose reservation takes no jobs yet. */
export function reservationHold({ reservations }: State, { shape }: Job): Hold | undefined {
  const reservation = reservations.byName.get(shape.reservation)?.reservation;
  if (!reservation || reservation.state === ACTIVE) return undefined;
  return { kind: HoldKind.RESERVATION, message: standing(reservation) };
}
