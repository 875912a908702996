import { toBinary } from "@bufbuild/protobuf";
import type { HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { requireVerb } from "../../../domain/access/permissions.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { requireKnownType } from "../../../domain/reservations/accelerators.js";
import { createReservation } from "../../../domain/reservations/create.js";
import { fullNameOf } from "../../../domain/reservations/names.js";
import type { Retry } from "../../../domain/reservations/operation.js";
import type { Reserved } from "../../../domain/reservations/reservation.js";
import { deleteReservation, releaseSlice, resetReservation } from "../../../domain/reservations/steer.js";
import { type Node, NodeSchema } from "../../../gen/google/cloud/tpu/v2alpha1/node_pb.js";
import {
  CreateQueuedResourceRequestSchema,
  DeleteNodeRequestSchema,
  DeleteQueuedResourceRequestSchema,
  ResetQueuedResourceRequestSchema,
  Tpu,
} from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { ReservationSchema } from "../../../gen/muster/v1/reservation_pb.js";
import { findQueue } from "../../../projections/queries/queues.js";
import { holderOfSlice } from "../../../projections/queries/reservations.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { type Cursor, pageOf } from "../../operations/paging.js";
import {
  retryOf,
  startOperation,
  visibleReservations,
  watchableReservation,
} from "../../operations/reservations.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { acceleratorTypes, everOffered } from "./accelerator-types.js";
import { creationOf, pathsIn } from "./creation.js";
import { noSuch, type Parent, parseName, parseScope, renamedBy } from "./names.js";
import { toLongOperation } from "./operations.js";
import { toNodes, toQueuedResource } from "./resources.js";

function reservationName(name: string): string {
  const { id, ...parent } = parseName(name, "queuedResources");
  return fullNameOf({ ...parent, name: id });
}

function holderOf(views: Views, name: string): Reserved | undefined {
  const { project, cluster, id } = parseName(name, "nodes");
  return holderOfSlice(views, project, cluster, id);
}

function nodeNamed(views: Views, caller: Caller, name: string): Node {
  const holder = holderOf(views, name);
  const node = holder && toNodes(caller, holder).find((each) => each.name === name);
  if (!node) throw noSuch(name);
  requireVerb(caller, findQueue(views, holder.spec.queue), "watch", holder.owner);
  return node;
}

function* nodesIn(views: Views, caller: Caller, scope: Parent, from: number): Generator<[Cursor, Node]> {
  for (const [[position], reservation] of visibleReservations(views, caller, scope, from))
    for (const [index, node] of toNodes(caller, reservation).entries()) yield [[position, index], node];
}

export function tpuService(core: Core): Service {
  const query: Core["query"] = (read) => core.query(read).catch(renamedBy({}));
  const start = (
    context: HandlerContext,
    retry: Retry,
    open: Parameters<typeof startOperation>[3],
    paths = {},
  ) =>
    startOperation(core, callerOf(context), retry, open).then(
      (operation) => toLongOperation(callerOf(context), operation),
      renamedBy(paths),
    );

  return service(
    Tpu,
    {
      createQueuedResource: "user",
      getQueuedResource: "user",
      listQueuedResources: "user",
      deleteQueuedResource: "user",
      resetQueuedResource: "user",
      getNode: "user",
      listNodes: "user",
      deleteNode: "user",
      getAcceleratorType: "user",
      listAcceleratorTypes: "user",
    },
    {
      async createQueuedResource(request, context) {
        const creation = creationOf(request);
        const retry = retryOf(CreateQueuedResourceRequestSchema, request);
        const offered = await query(everOffered);
        return start(
          context,
          retry,
          (scope, command) => {
            const opening = createReservation(scope, command, creation);
            requireKnownType(creation.spec?.accelerator ?? "", offered);
            return opening;
          },
          pathsIn(request),
        );
      },
      deleteQueuedResource: (request, context) =>
        start(context, retryOf(DeleteQueuedResourceRequestSchema, request), (scope, { caller }) =>
          deleteReservation(scope, caller, reservationName(request.name), request.force),
        ),
      resetQueuedResource: (request, context) =>
        start(context, retryOf(ResetQueuedResourceRequestSchema, request), (scope, { caller }) =>
          resetReservation(scope, caller, reservationName(request.name)),
        ),
      async deleteNode(request, context) {
        const holder = await query((views) => holderOf(views, request.name));
        return start(context, retryOf(DeleteNodeRequestSchema, request), (scope, { caller }) => {
          if (!holder) throw noSuch(request.name);
          return releaseSlice(scope, caller, holder.fullName, parseName(request.name, "nodes").id);
        });
      },
      getQueuedResource({ name }, context) {
        const caller = callerOf(context);
        return query((views) =>
          toQueuedResource(caller, watchableReservation(views, caller, reservationName(name))),
        );
      },
      listQueuedResources: ({ parent, ...paging }, context) =>
        query((views) => {
          const [caller, scope] = [callerOf(context), parseScope(parent, "parent")];
          const { items, nextPageToken } = pageOf(
            paging,
            (from) => visibleReservations(views, caller, scope, from),
            (reservation) => toBinary(ReservationSchema, reservation).length,
          );
          return { queuedResources: items.map((each) => toQueuedResource(caller, each)), nextPageToken };
        }),
      getNode: ({ name }, context) => query((views) => nodeNamed(views, callerOf(context), name)),
      listNodes: ({ parent, ...paging }, context) =>
        query((views) => {
          const scope = parseScope(parent, "parent");
          const { items, nextPageToken } = pageOf(
            paging,
            (from) => nodesIn(views, callerOf(context), scope, from),
            (node) => toBinary(NodeSchema, node).length,
          );
          return { nodes: items, nextPageToken };
        }),
      getAcceleratorType: ({ name }) =>
        query((views) => {
          const type = acceleratorTypes(views, parseName(name, "acceleratorTypes")).find(
            (each) => each.name === name,
          );
          if (!type) throw noSuch(name);
          return type;
        }),
      listAcceleratorTypes: ({ parent, filter, orderBy, ...paging }) =>
        query((views) => {
          if (filter !== "")
            throw invalid("filter", `${quoted(filter)} cannot be applied: Muster has no filters here`);
          if (orderBy !== "" && orderBy !== "name")
            throw invalid("order_by", `${quoted(orderBy)} is not "name"`);
          const types = acceleratorTypes(views, parseScope(parent, "parent"));
          const { items, nextPageToken } = pageOf(
            paging,
            () => types.map((type, index) => [[0, index], type] as const),
            () => 0,
          );
          return { acceleratorTypes: items, nextPageToken };
        }),
    },
    {
      queries: [
        "getQueuedResource",
        "listQueuedResources",
        "getNode",
        "listNodes",
        "getAcceleratorType",
        "listAcceleratorTypes",
      ],
    },
  );
}
