import type { Event } from "../../../gen/muster/v1/event_pb.js";
import { summarizeAccess } from "./access.js";
import { summarizeCapacity } from "./capacity.js";
import { summarizeCell } from "./cell.js";
import { summarizeCoordination } from "./coordination.js";
import { summarizeFederation } from "./federation.js";
import { summarizeJob, summarizeQueue } from "./jobs.js";
import { summarizeReservation } from "./reservations.js";
import { summarizeStaging } from "./staging.js";
import { summarizeTfData } from "./tf-data.js";

/** One line for a person. It holds users' text as they gave it. */
export function summarize({ area }: Event): string {
  switch (area.case) {
    case "writer":
      return `the server at ${area.value.kind.value?.address} became the writer`;
    case "cell":
      return summarizeCell(area.value);
    case "access":
      return summarizeAccess(area.value);
    case "capacity":
      return summarizeCapacity(area.value);
    case "tfData":
      return summarizeTfData(area.value);
    case "coordination":
      return summarizeCoordination(area.value);
    case "federation":
      return summarizeFederation(area.value);
    case "queues":
      return summarizeQueue(area.value);
    case "reservations":
      return summarizeReservation(area.value);
    case "jobs":
      return summarizeJob(area.value);
    case "staging":
      return summarizeStaging(area.value);
    case undefined:
      return "";
  }
}
