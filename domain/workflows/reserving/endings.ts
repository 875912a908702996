import type { CapacityEvent, NodeName } from "../../../gen/muster/v1/capacity_pb.js";
import type { Event } from "../../../gen/muster/v1/event_pb.js";
import type { JobEvent } from "../../../gen/muster/v1/job_events_pb.js";
import { ReservationCause, ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import type { Draft } from "../../decision.js";
import { jobEvent } from "../../jobs/events.js";
import { isLoss } from "../../jobs/settle.js";
import type { Job } from "../../jobs/state.js";
import { ending, reservationEvent } from "../../reservations/events.js";
import { hostsOf, isEnding, isLive, type Reserved } from "../../reservations/reservation.js";
import { heldNodes } from "../../reservations/state.js";
import type { State } from "../state.js";
import { jobsOn } from "./scope.js";

const { PROVISIONING, SUSPENDING, FAILING, DELETING, SUSPENDED, FAILED, DELETED } = ReservationState;

export function cancelJob(job: Job, reason: string): Draft | undefined {
  return job.fate ? undefined : jobEvent(job.id, { case: "jobCancelRequested", value: { reason } });
}

const STEP_JOBS = 200;

/** `running` are those of its jobs that are on its hosts. Once they are all that is left, its queue is not searched. */
function cancelSome({ jobs }: State, { fullName, spec, end }: Reserved, running: readonly Job[]): Draft[] {
  let live = 0;
  for (const { reservation, users } of jobs.shapes.values()) if (reservation === fullName) live += users;
  const sets = live === running.length ? [{ jobs: running }] : jobs.queues.get(spec.queue)?.sets.values();
  const reason = `reservation ${fullName} has ended: ${end?.message}`;
  const cancels: Draft[] = [];
  for (const set of sets ?? [])
    for (const job of set.jobs) {
      const cancel = job.shape.reservation === fullName && cancelJob(job, reason);
      if (cancel && cancels.push(cancel) === STEP_JOBS) return cancels;
    }
  return cancels;
}

/**
 * The next step of a reservation that is ending: it cancels its jobs, some at a time, and ends once they have gone.
 * Jobs that were on its hosts before it, and that it was waiting for, are left alone.
 */
export function windUp(state: State, reservation: Reserved): Draft[] {
  const present = jobsOn(state, heldNodes(state.capacity, reservation));
  const running = present.filter(({ shape }) => shape.reservation === reservation.fullName);
  const cancels = cancelSome(state, reservation, running);
  if (cancels.length === STEP_JOBS || running.length > 0) return cancels;
  const last = reservation.state === DELETING ? DELETED : reservation.state === FAILING ? FAILED : SUSPENDED;
  return [...cancels, reservationEvent(reservation, { case: "reservationEnded", value: { state: last } })];
}

function liveOnes({ reservations }: State): Reserved[] {
  return [...reservations.byName.values()].map(({ reservation }) => reservation).filter(isLive);
}

function afterNodeEvent(state: State, { kind }: CapacityEvent): Draft[] {
  if (kind.case !== "nodeRemoved" || !kind.value.node) return [];
  const { node, lost, reason } = kind.value;
  return suspendHoldersOf(state, node, `node ${node.name} ${lost ? "was lost" : "left"}: ${reason}`);
}

/** A reservation is of no use without one of its hosts. */
export function suspendHoldersOf(
  state: State,
  node: Pick<NodeName, "cluster" | "name">,
  why: string,
): Draft[] {
  return liveOnes(state)
    .filter(
      (each) => each.spec.cluster === node.cluster && hostsOf(each).some((host) => host.node === node.name),
    )
    .map((each) => reservationEvent(each, ending(SUSPENDING, ReservationCause.HOST_LOST, why)));
}

/** A job can come to name a reservation that has ended, by being retried. */
function afterSubmission({ jobs, reservations }: State, jobId: string, name: string): Draft[] {
  const [job, reservation] = [jobs.byId.get(jobId), reservations.byName.get(name)?.reservation];
  if (!job || (reservation && isLive(reservation) && reservation.spec.queue === job.set.queue.config.name))
    return [];
  return [cancelJob(job, `reservation ${name} has ended`) ?? []].flat();
}

function afterJobEvent(state: State, { jobId, kind }: JobEvent): Draft[] {
  if (kind.case === "jobSubmitted" && kind.value.spec?.reservation)
    return afterSubmission(state, jobId, kind.value.spec.reservation);
  const failure = kind.case === "jobEnded" ? kind.value.failure : undefined;
  const reservation = failure && state.reservations.byHostJob.get(jobId)?.reservation;
  if (!reservation || !isLive(reservation)) return [];
  if (isLoss(failure.cause))
    return [reservationEvent(reservation, ending(SUSPENDING, ReservationCause.HOST_LOST, failure.message))];
  if (failure.cause !== Cause.CANNOT_START) return [];
  const host = hostsOf(reservation).find((each) => each.jobId === jobId)?.node;
  const why = `node ${host} could not start the startup script: ${failure.message}`;
  const stage = reservation.state === PROVISIONING ? FAILING : SUSPENDING;
  return [reservationEvent(reservation, ending(stage, ReservationCause.CANNOT_START, why))];
}

/** Ends the reservations that an event has made hopeless, and the jobs of those that are ending. */
export function endReservations(state: State, { area, actor }: Event): Draft[] {
  if (area.case === "jobs") return afterJobEvent(state, area.value);
  if (area.case === "capacity") return afterNodeEvent(state, area.value);
  if (area.case === "reservations" && area.value.kind.case === "reservationEnding") {
    const reservation = state.reservations.byName.get(area.value.fullName)?.reservation;
    return reservation && isEnding(reservation) ? windUp(state, reservation) : [];
  }
  if (area.case !== "queues" || area.value.kind.case !== "queueDeleted") return [];
  const { name } = area.value.kind.value;
  const kind = ending(FAILING, ReservationCause.USER, `${actor} deleted its queue, ${name}`);
  return liveOnes(state).flatMap((each) => (each.spec.queue === name ? reservationEvent(each, kind) : []));
}
