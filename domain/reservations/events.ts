import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  Reservation,
  ReservationCause,
  ReservationEventSchema,
  ReservationState,
} from "../../gen/muster/v1/reservation_pb.js";
import type { Draft } from "../decision.js";

type Fields = MessageInitShape<typeof ReservationEventSchema>;
export type ReservationKind = Fields["kind"];
export type Named = Pick<Reservation, "id" | "fullName">;

export function reservationEvent(
  { id, fullName }: Named,
  kind: ReservationKind,
  operation?: Fields["operation"],
): Draft {
  return { area: { case: "reservations", value: { reservationId: id, fullName, kind, operation } } } as Draft;
}

export function ending(state: ReservationState, cause: ReservationCause, message: string): ReservationKind {
  return { case: "reservationEnding", value: { state, end: { cause, message } } };
}
