import { create } from "@bufbuild/protobuf";
import type { Caller } from "../../../domain/access/caller.js";
import { requireAdmin, requireVerb, type Verb } from "../../../domain/access/permissions.js";
import { completeConfig } from "../../../domain/coordination/config.js";
import {
  createCoordinator,
  deleteCoordinator,
  failCoordinator,
} from "../../../domain/coordination/lifecycle.js";
import { invalid, quoted, Refusal } from "../../../domain/refusal.js";
import { CoordinatorConfigSchema, type CoordinatorPort } from "../../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  CoordinatorService,
  type CreateCoordinatorRequest,
} from "../../../gen/muster/v1/coordinator_service_pb.js";
import { readCoordinator } from "../../../projections/queries/coordinator-detail.js";
import {
  type CoordinatorRow,
  listCoordinators,
  requireCoordinator,
} from "../../../projections/queries/coordinators.js";
import { findQueue } from "../../../projections/queries/queues.js";
import type { Views } from "../../../projections/views.js";
import type { Cell } from "../../effects/cell.js";
import { visibleTo } from "../../operations/visibility.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import type { HostPort } from "../../rpc/port/address.js";
import { parseTokenlessPort } from "../../rpc/port/tokenless.js";

/** A job's coordinator follows its queue's permissions. Any other is for its owner and admins. */
function permitted(views: Views, caller: Caller, id: string, verb: Verb): CoordinatorRow {
  const row = requireCoordinator(views, id);
  if (row.queue !== null) requireVerb(caller, findQueue(views, row.queue), verb, row.owner);
  else if (caller.role !== "admin" && caller.user !== row.owner) {
    throw new Refusal("denied", `coordinator ${row.id} does not belong to ${quoted(caller.user)}`);
  }
  return row;
}

function chosenPort(caller: Caller, { listen, relayOnly }: CreateCoordinatorRequest): HostPort | undefined {
  if (listen === "") return undefined;
  if (relayOnly) throw invalid("listen", "a coordinator that is only for relays has no port");
  requireAdmin(caller, 'choose a coordinator\'s port; ranks on other machines can use "muster relay"');
  try {
    return parseTokenlessPort(listen);
  } catch (error) {
    throw invalid("listen", (error as Error).message);
  }
}

export function coordinatorService({ engine, query, coordinators: hub }: Cell): Service {
  const read = (caller: Caller, id: string, verb: Verb): Promise<Coordinator> =>
    query((views) => {
      const row = permitted(views, caller, id, verb);
      return readCoordinator(views, row, hub.lastHeard(row.id));
    });

  async function createFor(caller: Caller, request: CreateCoordinatorRequest): Promise<Coordinator> {
    const config = completeConfig(create(CoordinatorConfigSchema, request.config));
    const wish = { at: chosenPort(caller, request), owner: caller.user, anyUser: request.anyUser };
    const createOn = (port?: CoordinatorPort): Promise<string> =>
      engine.execute(caller, ({ coordinators }, context) =>
        createCoordinator(coordinators, context, config, port),
      );
    return read(caller, await (request.relayOnly ? createOn() : hub.ports.openFor(wish, createOn)), "watch");
  }

  async function end(
    caller: Caller,
    given: string,
    how: typeof failCoordinator,
    reason = "",
  ): Promise<Coordinator> {
    const { id } = await query((views) => permitted(views, caller, given, "cancel"));
    await engine.execute(caller, ({ coordinators }, context) => how(coordinators, context, id, reason));
    return read(caller, id, "cancel");
  }

  return service(
    CoordinatorService,
    {
      createCoordinator: "user",
      getCoordinator: "user",
      listCoordinators: "user",
      failCoordinator: "user",
      deleteCoordinator: "user",
    },
    {
      createCoordinator: (request, context) => createFor(callerOf(context), request),
      getCoordinator: ({ id }, context) => read(callerOf(context), id, "watch"),
      listCoordinators: (request, context) =>
        query((views) => listCoordinators(views, request, visibleTo(views, callerOf(context)))),
      failCoordinator: ({ id, reason }, context) => end(callerOf(context), id, failCoordinator, reason),
      deleteCoordinator: ({ id }, context) => end(callerOf(context), id, deleteCoordinator),
    },
    // Only the writer knows when each task was last heard.
    { queries: ["listCoordinators"] },
  );
}
