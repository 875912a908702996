import { setTimeout as sleep } from "node:timers/promises";
import {
  type Reservation,
  type ReservationOperation,
  ReservationState,
} from "../../gen/muster/v1/reservation_pb.js";
import {
  ExplainReservationResponseSchema,
  ReservationService,
} from "../../gen/muster/v1/reservation_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import type { ClientOptions } from "../support/options/client.js";
import { note, show } from "../support/output/print.js";
import { explanationLines, stateText } from "./describe.js";

const FIRST_POLL_MS = 100;
const LONGEST_POLL_MS = 2_000;

export function explain(connection: Connection, name: string) {
  return retrying(connection, () => connection.client(ReservationService).explainReservation({ name }));
}

export async function explainReservation(
  connection: Connection,
  name: string,
  options: ClientOptions,
): Promise<void> {
  show(options, ExplainReservationResponseSchema, await explain(connection, name), explanationLines);
}

/** Throws unless the operation succeeds. */
export async function untilDone(
  connection: Connection,
  started: ReservationOperation,
): Promise<ReservationOperation> {
  const client = connection.client(ReservationService);
  let operation = started;
  while (!operation.endTime)
    operation = await retrying(connection, () =>
      client.waitReservationOperation({ operationId: started.id }),
    );
  if (operation.error) throw new Error(operation.error);
  return operation;
}

/** Says what it waits for meanwhile, and throws if it ends instead. */
export async function untilActive(connection: Connection, fullName: string): Promise<Reservation> {
  let said = "";
  for (let pauseMs = FIRST_POLL_MS; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_POLL_MS)) {
    const { reservation, explanation } = await explain(connection, fullName);
    if (reservation?.state === ReservationState.ACTIVE) return reservation;
    if (reservation?.end)
      throw new Error(`reservation ${fullName} is ${stateText(reservation)}: ${reservation.end.message}`);
    if (explanation && explanation.summary !== said) note(explanation.summary);
    said = explanation?.summary ?? "";
    await sleep(pauseMs);
  }
}
