import { ReservationCause, ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { parseResources, subtract } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Context, Draft } from "../../decision.js";
import type { Job } from "../../jobs/state.js";
import { stopRun } from "../../jobs/steer.js";
import { ringAlarms } from "../../reservations/clock.js";
import { ending, reservationEvent } from "../../reservations/events.js";
import { hostsOf, isEnding, type Reserved } from "../../reservations/reservation.js";
import type { Slice } from "../../reservations/slices.js";
import { type Booking, heldNodes } from "../../reservations/state.js";
import { limitPassed } from "../scheduling/shares.js";
import type { State } from "../state.js";
import {
  blockersOn,
  emptiestFirst,
  grant,
  isFree,
  isPreemptible,
  suitableSlices,
  totalOf,
} from "./choice.js";
import { cancelJob, windUp } from "./endings.js";
import { startHosts } from "./host-jobs.js";
import { walkLine } from "./line.js";
import { jobsOn } from "./scope.js";

const { PROVISIONING, RESETTING, SUSPENDING } = ReservationState;

/** Gives up slices whose jobs would have to be waited for, if others have become free of such jobs. */
function trade(
  state: State,
  reservation: Reserved,
  nodes: readonly Node[],
  nowMs: number,
): Draft | undefined {
  const size = nodes.length / reservation.slices.length;
  const held = reservation.slices.map(({ slice }, index) => ({
    name: slice,
    hosts: nodes.slice(index * size, (index + 1) * size),
    whole: true,
  }));
  const isBlocked = (slice: Slice): boolean => blockersOn(state, slice).length > 0;
  const spares = emptiestFirst(state, suitableSlices(state, reservation, nowMs).filter(isFree));
  const unblocked = spares.filter((slice) => !isBlocked(slice));
  const chosen = held.map((slice) => (isBlocked(slice) && unblocked.shift()) || slice);
  const queue = state.jobs.queues.get(reservation.spec.queue);
  if (!queue || chosen.every((slice, index) => slice === held[index])) return undefined;
  const more = new Map(totalOf(chosen));
  subtract(more, parseResources(reservation.resources, "resources"));
  return limitPassed(queue, more, state.capacity.total) ? undefined : grant(reservation, chosen);
}

/** Asks a job to leave the reservation's hosts, if it may be asked and has not been. */
function evict(state: State, { fullName, state: stage }: Reserved, job: Job): Draft | undefined {
  if (stage === PROVISIONING) {
    const why = `preempted for reservation ${fullName}`;
    return isPreemptible(state, job) ? stopRun(job, Cause.PREEMPTED, why) : undefined;
  }
  const why = `reservation ${fullName} was reset`;
  return state.reservations.byHostJob.has(job.id) ? cancelJob(job, why) : stopRun(job, Cause.PREEMPTED, why);
}

/** The hosts that have been sent the script and have not yet said that it started. */
export function unconfirmedHosts({ jobs }: State, reservation: Reserved): string[] {
  return hostsOf(reservation).flatMap(({ node, jobId }) => {
    const phase = jobs.byId.get(jobId)?.run?.pods[0]?.phase;
    return phase === "leased" || phase === "accepted" ? node : [];
  });
}

/** Provisioning and a reset take the same steps: clear the hosts, start the script, hear from each. */
function nextStep(state: State, { reservation, started, nextHost }: Booking, context: Context): Draft[] {
  if (isEnding(reservation)) return windUp(state, reservation);
  if (reservation.state !== PROVISIONING && reservation.state !== RESETTING) return [];
  if (started && nextHost)
    return startHosts(reservation, heldNodes(state.capacity, reservation), context, nextHost);
  if (started) {
    const isReady = unconfirmedHosts(state, reservation).length === 0;
    return isReady ? [reservationEvent(reservation, { case: "reservationReady", value: {} })] : [];
  }
  const nodes = heldNodes(state.capacity, reservation);
  const present = jobsOn(state, nodes);
  if (present.length === 0) return startHosts(reservation, nodes, context);
  const traded = reservation.state === PROVISIONING && trade(state, reservation, nodes, context.nowMs);
  return traded ? [traded] : present.flatMap((job) => evict(state, reservation, job) ?? []);
}

/** Moves each reservation on by a step. It runs before jobs are placed, so reservations come first. */
export function* provision(state: State, context: Context): Generator<Draft[]> {
  const { reservations } = state;
  if (reservations.byName.size === 0) return;
  const alarms = ringAlarms(reservations, context.nowMs);
  if (alarms.length > 0) yield alarms;
  for (const booking of reservations.byName.values()) {
    const events = nextStep(state, booking, context);
    if (events.length > 0) yield events;
  }
  for (const [reservation, verdict] of walkLine(state, context.nowMs)) {
    if (verdict.kind === "grant") yield [grant(reservation, verdict.slices)];
    if (verdict.kind !== "full" || verdict.victims.length === 0) continue;
    const kind = ending(
      SUSPENDING,
      ReservationCause.PREEMPTED,
      `preempted for reservation ${reservation.fullName}`,
    );
    yield verdict.victims.map((victim) => reservationEvent(victim, kind));
  }
}
