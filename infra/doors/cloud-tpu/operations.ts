import { create, toBinary } from "@bufbuild/protobuf";
import { anyPack, EmptySchema } from "@bufbuild/protobuf/wkt";
import { Code, type HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import type { Verb } from "../../../domain/access/permissions.js";
import { record } from "../../../domain/decision.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { checkedMs } from "../../../domain/reservations/check-spec.js";
import { reservationEvent } from "../../../domain/reservations/events.js";
import { stateName } from "../../../domain/reservations/reservation.js";
import { QueuedResourceSchema } from "../../../gen/google/cloud/tpu/v2alpha1/queued_resource_pb.js";
import { OperationMetadataSchema } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import {
  type Operation as LongOperation,
  OperationSchema,
  Operations,
} from "../../../gen/google/longrunning/operations_pb.js";
import { ReservationVerb } from "../../../gen/muster/v1/reservation_pb.js";
import { findOperation, listOperations, type Operation } from "../../../projections/queries/reservations.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { type Cursor, MAX_PAGE_SIZE, pageOf } from "../../operations/paging.js";
import { awaitOperation, requireOperation } from "../../operations/reservations.js";
import { visibleTo } from "../../operations/visibility.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { nameOf, noSuch, type Parent, parseName, parseScope, renamedBy } from "./names.js";
import { resourceName, toQueuedResource } from "./resources.js";

const VERBS: Partial<Record<ReservationVerb, string>> = {
  [ReservationVerb.CREATE]: "create",
  [ReservationVerb.RESET]: "reset",
};

export function toLongOperation(caller: Caller, operation: Operation): LongOperation {
  const { id, verb, reservation, createTime, endTime, error, cancelled } = operation;
  const isOnNode = verb === ReservationVerb.RELEASE;
  const metadata = create(OperationMetadataSchema, {
    createTime,
    endTime,
    target: isOnNode ? nameOf(reservation.spec, "nodes", operation.sliceName) : resourceName(reservation),
    verb: VERBS[verb] ?? "delete",
    statusDetail: endTime ? "" : stateName(reservation),
    cancelRequested: cancelled,
    apiVersion: "v2alpha1",
  });
  const response = isOnNode
    ? anyPack(EmptySchema, create(EmptySchema))
    : anyPack(QueuedResourceSchema, toQueuedResource(caller, reservation));
  const status = { code: cancelled ? Code.Canceled : Code.Aborted, message: error };
  return create(OperationSchema, {
    name: nameOf(reservation.spec, "operations", id),
    metadata: anyPack(OperationMetadataSchema, metadata),
    done: endTime !== undefined,
    result: endTime && (error ? { case: "error", value: status } : { case: "response", value: response }),
  });
}

function operationNamed(views: Views, caller: Caller, name: string, verb: Verb): Operation {
  const { id } = parseName(name, "operations");
  const operation = requireOperation(views, caller, id, verb);
  if (nameOf(operation.reservation.spec, "operations", id) !== name) throw noSuch(name);
  return operation;
}

function* operationsIn(
  views: Views,
  caller: Caller,
  scope: Parent,
  from: number,
): Generator<[Cursor, LongOperation]> {
  const filter = { ...scope, visibleTo: visibleTo(views, caller) };
  for (const { id, position } of listOperations(views, filter, from, MAX_PAGE_SIZE + 2)) {
    const operation = findOperation(views, id);
    if (operation) yield [[position, 0], toLongOperation(caller, operation)];
  }
}

export function operationsService(core: Core): Service {
  const change =
    (kind: "reservationOperationCancelled" | "reservationOperationDeleted") =>
    async ({ name }: { name: string }, context: HandlerContext): Promise<object> => {
      const caller = callerOf(context);
      const { id, reservation, endTime } = await core.query((views) =>
        operationNamed(views, caller, name, "cancel"),
      );
      if (endTime && kind === "reservationOperationCancelled") return {};
      const event = reservationEvent(reservation, { case: kind, value: { operationId: id } });
      await core.engine.execute(caller, () => record([event]));
      return {};
    };

  return service(
    Operations,
    {
      getOperation: "user",
      listOperations: "user",
      waitOperation: "user",
      cancelOperation: "user",
      deleteOperation: "user",
    },
    {
      getOperation({ name }, context) {
        const caller = callerOf(context);
        return core.query((views) => toLongOperation(caller, operationNamed(views, caller, name, "watch")));
      },
      async listOperations({ name, filter, ...paging }, context) {
        const scope = parseScope(
          name.replace(/^(projects\/[^/]+\/locations\/[^/]+)\/operations$/, "$1"),
          "name",
        );
        if (filter !== "")
          throw invalid("filter", `${quoted(filter)} cannot be applied: Muster has no filters here`);
        const { items, nextPageToken } = await core
          .query((views) =>
            pageOf(
              paging,
              (from) => operationsIn(views, callerOf(context), scope, from),
              (operation) => toBinary(OperationSchema, operation).length,
            ),
          )
          .catch(renamedBy({}));
        return { operations: items, nextPageToken };
      },
      async waitOperation({ name, timeout }, context) {
        const caller = callerOf(context);
        const read = (views: Views): Operation => operationNamed(views, caller, name, "watch");
        const timeoutMs = timeout && checkedMs(timeout, "timeout");
        return toLongOperation(caller, await awaitOperation(core, read, context.signal, timeoutMs));
      },
      cancelOperation: change("reservationOperationCancelled"),
      deleteOperation: change("reservationOperationDeleted"),
    },
    { queries: ["getOperation", "listOperations", "waitOperation"] },
  );
}
