import { durationMs } from "@bufbuild/protobuf/wkt";
import { plural } from "../../domain/text.js";
import {
  type Reservation,
  ReservationState,
  type ReservedSlice,
} from "../../gen/muster/v1/reservation_pb.js";
import type { ExplainReservationResponse } from "../../gen/muster/v1/reservation_service_pb.js";
import { durationText, timeText } from "../../infra/support/time.js";
import { enumText, pairsText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

export function stateText({ state }: Reservation): string {
  return enumText(ReservationState[state]);
}

export function reservationTable(reservations: readonly Reservation[]): string[] {
  return table(reservations, {
    NAME: ({ spec }) => spec?.name ?? "",
    STATE: stateText,
    ACCELERATOR: ({ spec }) => spec?.accelerator ?? "",
    SLICES: ({ spec }) => spec?.sliceCount ?? "",
    TIER: ({ spec }) => (spec?.spot ? "spot" : "on-demand"),
    PROJECT: ({ spec }) => spec?.project ?? "",
    CLUSTER: ({ spec }) => spec?.cluster ?? "",
    OWNER: ({ owner }) => owner,
    SINCE: ({ changeTime }) => timeText(changeTime),
  });
}

function hostLines({ name, slice, hosts }: ReservedSlice): string[] {
  return hosts.map(({ node, jobId, problem }) => {
    const job = jobId && `, job ${jobId}${problem && `: ${problem}`}`;
    return `${name} (slice ${slice}) on ${node}${job}`;
  });
}

export function reservationDetails(reservation: Reservation): string[] {
  const { spec } = reservation;
  if (!spec) return [];
  return details({
    Name: reservation.fullName,
    State: `${stateText(reservation)} since ${timeText(reservation.changeTime)}`,
    Reason: reservation.end?.message ?? "",
    "Asks for": `${plural(spec.sliceCount, spec.spot ? "spot slice" : "slice")} of ${spec.accelerator}`,
    Queue: spec.queue,
    Owner: reservation.owner,
    Created: timeText(reservation.createTime),
    "Start after": timeText(spec.startAfterTime),
    "Start by": timeText(spec.startByTime),
    "Held at least": spec.minDuration ? durationText(durationMs(spec.minDuration)) : "",
    Resets: reservation.resets || "",
    Holds: pairsText(reservation.resources),
    Hosts: reservation.slices.flatMap(hostLines),
    Labels: pairsText(spec.labels),
    "Startup script": spec.startupScript.split("\n"),
  });
}

export function explanationLines({ reservation, explanation }: ExplainReservationResponse): string[] {
  if (!reservation || !explanation) return [];
  const { summary, placeInQueue, readyJobs, details: more } = explanation;
  const place =
    placeInQueue > 0 ? [`It is number ${placeInQueue} of ${readyJobs} in line for such slices.`] : [];
  return [`Reservation ${reservation.fullName}. ${summary}`, ...place, ...more];
}
