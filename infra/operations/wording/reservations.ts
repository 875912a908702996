import { stateName } from "../../../domain/reservations/reservation.js";
import { plural } from "../../../domain/text.js";
import type { ReservationEvent } from "../../../gen/muster/v1/reservation_pb.js";

const MAX_SLICES_NAMED = 4;

function whatHappened({ kind }: ReservationEvent): string {
  switch (kind.case) {
    case "reservationRequested": {
      const { sliceCount = 0, accelerator, queue, spot } = kind.value.spec ?? {};
      return `asks for ${plural(sliceCount, spot ? "spot slice" : "slice")} of ${accelerator} in queue ${queue}`;
    }
    case "reservationDue":
      return "may now start";
    case "reservationGranted": {
      const names = kind.value.slices.map(({ slice }) => slice);
      const more = names.length > MAX_SLICES_NAMED ? ", …" : "";
      return `holds ${plural(names.length, "slice")}: ${names.slice(0, MAX_SLICES_NAMED).join(", ")}${more}`;
    }
    case "reservationHostsStarted":
      return `is starting ${plural(kind.value.jobIds.length, "host")}`;
    case "reservationReady":
      return "is active";
    case "reservationResetRequested":
      return "is being reset";
    case "reservationEnding":
      return `is ${stateName(kind.value)}: ${kind.value.end?.message}`;
    case "reservationEnded":
      return `is ${stateName(kind.value)}, and holds nothing`;
    case "reservationOperationCancelled":
      return `had its operation ${kind.value.operationId} cancelled`;
    case "reservationOperationDeleted":
      return `had its operation ${kind.value.operationId} deleted`;
    case undefined:
      return "";
  }
}

export function summarizeReservation(event: ReservationEvent): string {
  return `reservation ${event.fullName} ${whatHappened(event)}`;
}
