import type { Access, Door } from "./door.js";
import type { GuardChain } from "./guards/chain.js";
import { restRoutes } from "./http/rest.js";
import { plainRoute, type Route } from "./http/route.js";
import { type ConnectLane, connectLane, registryOf } from "./lanes/connect.js";
import { type FastLane, fastLane } from "./lanes/fast.js";

export interface Lanes {
  /** Such as `muster.v1.JobService/GetJob`. */
  readonly name: string;
  readonly access: Access;
  readonly isQuery: boolean | undefined;
  readonly connect: ConnectLane;
  readonly fast: FastLane;
}

export interface Routing {
  /** By path. */
  readonly rpcs: ReadonlyMap<string, Lanes>;
  /** The most specific first. */
  readonly routes: readonly Route[];
}

export function createRouting(doors: readonly Door[], guards: GuardChain): Routing {
  const rpcsOf = (door: Door) => door.services?.flatMap((service) => service.rpcs) ?? [];
  const registry = registryOf(doors.flatMap(rpcsOf));
  const rpcs = new Map<string, Lanes>();
  const routes: Route[] = [];
  for (const door of doors) {
    for (const rpc of rpcsOf(door)) {
      const name = `${rpc.method.parent.typeName}/${rpc.method.name}`;
      if (rpcs.has(`/${name}`)) throw new Error(`two doors serve ${name}`);
      const maxBytes = guards.maxMessageBytes(door, rpc.access);
      const { access, isQuery } = rpc;
      rpcs.set(`/${name}`, {
        name,
        access,
        isQuery,
        fast: fastLane(rpc, maxBytes, guards),
        connect: connectLane(rpc, maxBytes, guards, registry),
      });
      if (door.rest) routes.push(...restRoutes(rpc, door.rest, maxBytes, guards));
    }
    for (const route of door.routes ?? []) {
      routes.push(plainRoute(route, guards.maxMessageBytes(door, route.access), guards));
    }
  }
  return { rpcs, routes: routes.sort((a, b) => b.template.fixedLength - a.template.fixedLength) };
}
