import type { ReservationVerb } from "../../gen/muster/v1/reservation_pb.js";
import type { Context, Decision } from "../decision.js";
import { invalid, quoted } from "../refusal.js";
import { checkLine } from "../text.js";
import { type Named, type ReservationKind, reservationEvent } from "./events.js";

const MAX_REQUEST_ID_LENGTH = 100;

/** How a request that is sent again is known. */
export interface Retry {
  /** Counts among the caller's own. Empty for none. */
  readonly requestId: string;
  readonly digest: string;
}

export interface Opening {
  readonly reservation: Named;
  readonly verb: ReservationVerb;
  readonly kind: ReservationKind;
  readonly sliceName?: string;
}

/** Starts an operation, unless this request has started one already. The result is its id. */
export function operate(
  context: Context,
  { requestId, digest }: Retry,
  open: () => Opening,
): Decision<string> {
  checkLine(requestId, "requestId", MAX_REQUEST_ID_LENGTH);
  const retryKey = requestId && `reservation\0${context.caller.user}\0${requestId}`;
  const earlier = retryKey ? context.earlier(retryKey)?.area : undefined;
  if (earlier?.case === "reservations" && earlier.value.operation) {
    const { operation, fullName } = earlier.value;
    if (operation.requestDigest === digest) return { events: [], result: operation.id };
    throw invalid("requestId", `${quoted(requestId)} was used for a different request, about ${fullName}`);
  }
  const { reservation, verb, kind, sliceName } = open();
  const operation = { id: context.newId(), verb, sliceName, requestDigest: retryKey && digest };
  return { events: [{ ...reservationEvent(reservation, kind, operation), retryKey }], result: operation.id };
}
