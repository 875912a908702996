import { durationMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { ailmentOf } from "../../capacity/devices.js";
import { takesJobsOf } from "../../capacity/filters.js";
import { add, formatResources, type Resources, type Tally } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Draft } from "../../decision.js";
import { classRule } from "../../jobs/classes.js";
import type { Job } from "../../jobs/state.js";
import { reservationEvent } from "../../reservations/events.js";
import { type Reserved, sliceNames, submitterOf } from "../../reservations/reservation.js";
import { type Slice, slicesOf } from "../../reservations/slices.js";
import type { State } from "../state.js";
import { jobsOn } from "./scope.js";

export type Flaw = "incomplete" | "owner" | "unwell" | "draining" | "leaving";

/** Why the reservation could not have the slice, even if nobody else held it. */
export function flawOf(reservation: Reserved, { whole, hosts }: Slice, nowMs: number): Flaw | undefined {
  const { spec } = reservation;
  const untilMs = nowMs + (spec.minDuration ? durationMs(spec.minDuration) : 0);
  if (!whole) return "incomplete";
  if (hosts.some((host) => !takesJobsOf(host.spec, submitterOf(reservation)))) return "owner";
  if (hosts.some((host) => ailmentOf(host) !== "")) return "unwell";
  if (hosts.some((host) => host.draining || host.spec.unschedulable)) return "draining";
  if (hosts.some(({ spec: { leaveTime } }) => leaveTime && timestampMs(leaveTime) <= untilMs))
    return "leaving";
  return undefined;
}

export function suitableSlices({ capacity }: State, reservation: Reserved, nowMs: number): Slice[] {
  const { cluster, accelerator } = reservation.spec;
  return slicesOf(capacity, cluster, accelerator).filter((slice) => !flawOf(reservation, slice, nowMs));
}

export function isFree({ hosts }: Slice): boolean {
  return hosts.every((host) => host.reservation === "" && host.agent.heard);
}

export function isPreemptible({ jobs }: State, { shape }: Job): boolean {
  return classRule(jobs.classes, shape.priorityClass).preemptible;
}

/** The jobs on the slice that would have to be waited for. */
export function blockersOn(state: State, { hosts }: Slice): Job[] {
  return jobsOn(state, hosts).filter((job) => !job.run?.stopping && !isPreemptible(state, job));
}

/** Those with the fewest jobs to wait for come first, and then those with the fewest to preempt. */
export function emptiestFirst(state: State, slices: readonly Slice[]): Slice[] {
  return slices
    .map((slice) => ({
      slice,
      waits: blockersOn(state, slice).length,
      all: jobsOn(state, slice.hosts).length,
    }))
    .sort((a, b) => a.waits - b.waits || a.all - b.all)
    .map(({ slice }) => slice);
}

export function totalOf(slices: readonly Slice[]): Resources {
  const total: Tally = new Map();
  for (const { hosts } of slices) for (const host of hosts) add(total, host.total);
  return total;
}

export function grant(reservation: Reserved, chosen: readonly Slice[]): Draft {
  const names = sliceNames(reservation.spec);
  const hostOf = ({ name, spec }: Node) => ({ node: name, address: spec.host });
  const slices = chosen.map(({ name, hosts }, index) => ({
    name: names[index],
    slice: name,
    hosts: hosts.map(hostOf),
  }));
  const value = { slices, resources: formatResources(totalOf(chosen)) };
  return reservationEvent(reservation, { case: "reservationGranted", value });
}
