import { type Caller, inCall } from "../../../domain/access/caller.js";
import { leaderOf } from "../../../domain/coordination/config.js";
import { quoted, Refusal } from "../../../domain/refusal.js";
import { build } from "../../../domain/wire/build.js";
import { encode } from "../../../domain/wire/encode.js";
import type { Incarnations } from "../../../gen/coordination/xla_pb.js";
import type { CoordinatorCreated } from "../../../gen/muster/v1/coordination_pb.js";
import { creationOf, findCoordinator } from "../../../projections/queries/coordinators.js";
import type { CoordinatorHub } from "../../effects/coordination/hub.js";
import type { Core } from "../../engine/core.js";
import { decodeRequest } from "../../relay/answer.js";
import type { Handler, Target } from "../../relay/call.js";
import { CallRefused, type Setting, wireError } from "./dialect.js";
import { TENSORFLOW_ROUTES } from "./tensorflow.js";
import { claimOf, XLA_ROUTES } from "./xla.js";

const ROUTES = new Map([...TENSORFLOW_ROUTES, ...XLA_ROUTES]);

function mayRelay({ role, user, cluster = "" }: Caller, { owner, run }: CoordinatorCreated): boolean {
  if (role === "agent") return run?.clusters.includes(cluster) ?? false;
  return role === "admin" || user === owner;
}

function handlerFor(hub: CoordinatorHub, relay: Caller, coordinatorId: string, setting: Setting): Handler {
  return async ({ id, method, request: bytes, peer }, cancellation) => {
    const route = ROUTES.get(method);
    if (!route) throw new Refusal("unimplemented", `a coordinator has no ${quoted(method)}`);
    const { input, output } = route.method;
    const request = decodeRequest(input, bytes);
    try {
      const claim = claimOf((request as { incarnations?: Incarnations }).incarnations, setting);
      const [caller, origin] = [inCall(relay, id), { coordinatorId, peer, claim }];
      const call = route.call(request, setting);
      const answer = await hub.call(caller, origin, call, cancellation);
      const { error } = answer;
      if (error) throw wireError(error, answer, { CoordinationServiceError: route.payload(error, setting) });
      return encode(output, build(output, route.reply?.(answer, setting, request) ?? {}));
    } catch (thrown) {
      if (!(thrown instanceof CallRefused)) throw thrown;
      throw wireError(thrown.error, {}, { CoordinationServiceError: Uint8Array.of(), ...thrown.payloads });
    }
  };
}

/** The coordination service in both dialects, for a coordinator's owner, admins, and the agents of its run. */
export function coordinatorTarget({ query }: Core, hub: CoordinatorHub): Target {
  return async (caller, id) => {
    const created = await query((views) => {
      const row = findCoordinator(views, id);
      return row && creationOf(views, row);
    });
    if (!created?.config) throw new Refusal("not-found", `coordinator ${quoted(id)} does not exist`);
    if (!mayRelay(caller, created)) {
      throw new Refusal("denied", `${quoted(caller.user)} may not relay the calls of coordinator ${id}`);
    }
    const { config, incarnation } = created;
    return handlerFor(hub, caller, id, { config, incarnation, leaderJob: leaderOf(config).job });
  };
}
