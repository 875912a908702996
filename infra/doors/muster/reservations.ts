import { toBinary } from "@bufbuild/protobuf";
import { invalid, quoted, Refusal } from "../../../domain/refusal.js";
import { createReservation } from "../../../domain/reservations/create.js";
import { hostsOf, type Reserved } from "../../../domain/reservations/reservation.js";
import { deleteReservation, resetReservation } from "../../../domain/reservations/steer.js";
import { explainReservation } from "../../../domain/workflows/reserving/explain.js";
import { ReservationSchema } from "../../../gen/muster/v1/reservation_pb.js";
import {
  CreateReservationRequestSchema,
  DeleteReservationRequestSchema,
  ReservationService,
  ResetReservationRequestSchema,
} from "../../../gen/muster/v1/reservation_service_pb.js";
import { positionOf } from "../../../projections/queries/moments.js";
import type { Operation } from "../../../projections/queries/reservations.js";
import type { Core } from "../../engine/core.js";
import { pageOf } from "../../operations/paging.js";
import {
  awaitOperation,
  requireOperation,
  retryOf,
  startOperation,
  visibleReservations,
  watchableReservation,
} from "../../operations/reservations.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

/** The origin is its door's affair, and may hold what only the owner should see. */
function shown(reservation: Reserved, startupScript = reservation.spec.startupScript): Reserved {
  return { ...reservation, spec: { ...reservation.spec, startupScript, origin: undefined } };
}

function answer(operation: Operation): Operation {
  return { ...operation, reservation: shown(operation.reservation) };
}

export function reservationService(core: Core): Service {
  return service(
    ReservationService,
    {
      createReservation: "user",
      getReservation: "user",
      listReservations: "user",
      explainReservation: "user",
      resetReservation: "user",
      deleteReservation: "user",
      waitReservationOperation: "user",
    },
    {
      createReservation(request, context) {
        if (request.spec?.origin) throw invalid("spec.origin", "is for the server to set");
        const retry = retryOf(CreateReservationRequestSchema, request);
        return startOperation(core, callerOf(context), retry, (scope, command) =>
          createReservation(scope, command, request),
        ).then(answer);
      },
      resetReservation: (request, context) =>
        startOperation(
          core,
          callerOf(context),
          retryOf(ResetReservationRequestSchema, request),
          (scope, { caller }) => resetReservation(scope, caller, request.name),
        ).then(answer),
      deleteReservation: (request, context) =>
        startOperation(
          core,
          callerOf(context),
          retryOf(DeleteReservationRequestSchema, request),
          (scope, { caller }) => deleteReservation(scope, caller, request.name, request.force),
        ).then(answer),
      waitReservationOperation: ({ operationId }, context) =>
        awaitOperation(
          core,
          (views) => requireOperation(views, callerOf(context), operationId, "watch"),
          context.signal,
        ).then(answer),
      getReservation: ({ name, at }, context) =>
        core.query((views) =>
          shown(watchableReservation(views, callerOf(context), name, positionOf(views, at))),
        ),
      listReservations: ({ queue, cluster, at, ...paging }, context) =>
        core.query((views) => {
          const { items, nextPageToken } = pageOf(
            paging,
            (from) =>
              visibleReservations(views, callerOf(context), { queue, cluster }, from, positionOf(views, at)),
            (reservation) => toBinary(ReservationSchema, shown(reservation, "")).length,
          );
          return { reservations: items.map((each) => shown(each, "")), nextPageToken };
        }),
      async explainReservation({ name }, context) {
        const reservation = await core.query((views) => watchableReservation(views, callerOf(context), name));
        const explanation = await core.engine.read((state, nowMs) =>
          explainReservation(state, reservation.fullName, nowMs),
        );
        if (!explanation) throw new Refusal("not-found", `reservation ${quoted(name)} has just been deleted`);
        for (const { node, jobId, problem } of hostsOf(reservation))
          if (problem)
            explanation.details.push(`On node ${node}, the startup script (job ${jobId}): ${problem}.`);
        return { reservation: shown(reservation), explanation };
      },
    },
    { queries: ["getReservation", "listReservations", "explainReservation", "waitReservationOperation"] },
  );
}
