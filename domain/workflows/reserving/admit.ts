import type { NewJob } from "../../../gen/muster/v1/job_service_pb.js";
import type { Caller } from "../../access/caller.js";
import { quoted, Refusal } from "../../refusal.js";
import { isLive, type Reserved } from "../../reservations/reservation.js";
import { findReservation, standing } from "../../reservations/steer.js";
import type { State } from "../state.js";
import { scopeOf } from "./scope.js";

function reservationFor(state: State, caller: Caller, name: string, { queue, spec }: NewJob): Reserved {
  // Everyone may submit to the default queue, so that right alone must not let a job in.
  const reservation = findReservation(scopeOf(state), caller, name, "watch");
  if (!isLive(reservation)) throw new Refusal("wrong-state", standing(reservation));
  for (const [field, given] of [
    ["queue", queue],
    ["cluster", spec?.cluster],
  ] as const) {
    const own = reservation.spec[field];
    if (!given || given === own) continue;
    throw new Refusal("invalid", `${quoted(name)} is in ${field} ${quoted(own)}, not ${quoted(given)}`);
  }
  return reservation;
}

/** Gives each job that names a reservation its full name and its queue. */
export function intoReservations(state: State, caller: Caller, jobs: NewJob[]): NewJob[] {
  if (!jobs.some(({ spec }) => spec?.reservation)) return jobs;
  const found = new Map<string, Reserved>();
  return jobs.map((job, index) => {
    if (!job.spec?.reservation) return job;
    const key = JSON.stringify([job.spec.reservation, job.queue, job.spec.cluster]);
    try {
      const reservation = found.get(key) ?? reservationFor(state, caller, job.spec.reservation, job);
      found.set(key, reservation);
      return {
        ...job,
        queue: reservation.spec.queue,
        spec: { ...job.spec, reservation: reservation.fullName },
      };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(error.code, error.problem, `jobs[${index}].spec.reservation`);
    }
  });
}
