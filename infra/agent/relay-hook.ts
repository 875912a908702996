import type { Transport } from "@connectrpc/connect";
import { amountOf, GPU, parseResources } from "../../domain/capacity/resources.js";
import type { Assignment } from "../../gen/muster/v1/agent_service_pb.js";
import { Link } from "../relay/link.js";
import { openRelayPort, type RelayPort } from "../relay/port.js";
import { formatHostPort, parseHostPort } from "../rpc/port/address.js";
import type { Logger } from "../support/logger.js";
import { type Environment, type PodHook, podKey } from "./executor.js";

const LOOPBACK = "127.0.0.1";

/** With these, `jax.distributed.initialize()` needs no arguments. */
export function jaxEnvironment(
  { rank, worldSize, pod, coordinator }: Assignment,
  address: string,
): Environment {
  const gpus = Math.ceil(Number(amountOf(parseResources(pod?.requests ?? {}, "requests"), GPU)) / 1000);
  return {
    MUSTER_COORDINATOR: coordinator,
    JAX_COORDINATOR_ADDRESS: address,
    // Rank 0 always starts a service of its own, which nobody calls.
    JAX_COORDINATOR_BIND_ADDRESS: `${LOOPBACK}:0`,
    // JAX has no variables for rank and size, but it reads Open MPI's.
    OMPI_MCA_orte_hnp_uri: "",
    OMPI_COMM_WORLD_SIZE: String(worldSize),
    OMPI_COMM_WORLD_RANK: String(rank),
    OMPI_COMM_WORLD_LOCAL_RANK: "0",
    // It would otherwise take only the GPU with the number of its local rank.
    ...(gpus > 0 && { JAX_LOCAL_DEVICE_IDS: Array.from({ length: gpus }, (_, id) => id).join() }),
  };
}

/** Gives each pod of a JAX job a relay to its run's coordinator. All share one stream to the server. */
export function relayHook({ transport }: { readonly transport: Transport }, logger: Logger): PodHook {
  const ports = new Map<string, Promise<RelayPort>>();
  let link: Link | undefined;
  return {
    async attach(assignment, uid, earlier) {
      const { ref, coordinator } = assignment;
      if (!ref || coordinator === "") return {};
      const before = earlier?.JAX_COORDINATOR_ADDRESS;
      const listen = { host: LOOPBACK, port: before ? parseHostPort(before).port : 0 };
      link ??= new Link(transport, logger);
      const admission = { account: uid, advice: "it is the relay of another user's job" };
      const opening = openRelayPort({
        listen,
        admission,
        logger,
        upstream: link,
        target: `coordinator/${coordinator}`,
      });
      ports.set(podKey(ref), opening);
      return jaxEnvironment(assignment, formatHostPort({ host: LOOPBACK, port: (await opening).port }));
    },
    detach(ref) {
      ports.get(podKey(ref))?.then(
        (port) => port.close(),
        () => {},
      );
      ports.delete(podKey(ref));
      if (ports.size > 0) return;
      link?.close();
      link = undefined;
    },
  };
}
