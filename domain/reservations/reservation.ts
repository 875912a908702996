import { create } from "@bufbuild/protobuf";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import {
  type Reservation,
  type ReservationEvent,
  type ReservationHostsStarted,
  ReservationSchema,
  type ReservationSpec,
  ReservationState,
  type ReservedHost,
  type ReservedSlice,
} from "../../gen/muster/v1/reservation_pb.js";
import { isBuiltInAdmin } from "../access/caller.js";
import type { Submitter } from "../capacity/filters.js";

const { WAITING, PROVISIONING, ACTIVE, RESETTING, SUSPENDING, FAILING, DELETING } = ReservationState;

/** A reservation that has been requested, and so has a spec. */
export type Reserved = Reservation & { readonly spec: ReservationSpec };

/** It has not begun to end. */
export function isLive({ state }: Reservation): boolean {
  return state === WAITING || state === PROVISIONING || state === ACTIVE || state === RESETTING;
}

export function isEnding({ state }: Reservation): boolean {
  return state === SUSPENDING || state === FAILING || state === DELETING;
}

export function stateName({ state }: Pick<Reservation, "state">): string {
  return (ReservationState[state] ?? "unknown").toLowerCase();
}

/** Reservations of 0.1.0 have no `byAdmin`. */
export function submitterOf({ owner, byAdmin }: Reservation): Submitter {
  return { owner, byAdmin: byAdmin || isBuiltInAdmin(owner) };
}

export function hostsOf({ slices }: Reservation): ReservedHost[] {
  // `flatMap` is slow over thousands of slices.
  const all: ReservedHost[] = [];
  for (const { hosts } of slices) for (const host of hosts) all.push(host);
  return all;
}

export function sliceNames({ sliceName, sliceCount }: ReservationSpec): string[] {
  if (sliceCount === 1) return [sliceName];
  return Array.from({ length: sliceCount }, (_, index) => `${sliceName}-${index}`);
}

function withJobs(
  slices: readonly ReservedSlice[],
  { jobIds, firstHost }: ReservationHostsStarted,
): ReservedSlice[] {
  let next = -firstHost;
  return slices.map((slice) => ({
    ...slice,
    hosts: slice.hosts.map((host) => ({
      ...host,
      jobId: next++ < 0 ? host.jobId : (jobIds[next - 1] ?? ""),
    })),
  }));
}

function changeBy(
  before: Reservation,
  { kind }: ReservationEvent,
  time: Event["time"],
): Partial<Reservation> {
  switch (kind.case) {
    case "reservationRequested": {
      const { spec, owner, byAdmin } = kind.value;
      return { state: WAITING, spec, owner, byAdmin, createTime: time };
    }
    case "reservationGranted":
      return {
        state: PROVISIONING,
        slices: kind.value.slices,
        resources: kind.value.resources,
        grantTime: time,
      };
    case "reservationHostsStarted":
      return { slices: withJobs(before.slices, kind.value) };
    case "reservationReady":
      return { state: ACTIVE };
    case "reservationResetRequested":
      return { state: RESETTING, resets: before.resets + 1 };
    case "reservationEnding":
      return { state: kind.value.state, end: kind.value.end };
    case "reservationEnded":
      return { state: kind.value.state, slices: [], resources: {} };
    default:
      return {};
  }
}

/** The reservation after one more event. The writer's state and the read models both go by this. */
export function reservationAfter(
  before: Reservation | undefined,
  event: ReservationEvent,
  time: Event["time"],
): Reserved {
  const start = before ?? create(ReservationSchema, { id: event.reservationId, fullName: event.fullName });
  const after = { ...start, ...changeBy(start, event, time) };
  if (after.state !== start.state) after.changeTime = time;
  return after as Reserved;
}
