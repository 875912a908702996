import { GPU } from "../../domain/capacity/resources.js";
import type { Assignment } from "../../gen/muster/v1/agent_service_pb.js";
import type { Environment } from "./executor.js";
import { requestOf } from "./process/requests.js";

export function inGang({ worldSize, spec }: Assignment): boolean {
  return worldSize > 1 || spec?.gang !== undefined;
}

/** Linux takes no variable of more than 128 KiB. */
const MAX_HOSTS_LENGTH = 100_000;

/**
 * A rank's place in its gang, also under the names that PyTorch, torchrun and Lightning read. To a launcher each
 * rank is a node, wherever it was placed, since it sees only its own GPUs.
 */
export function gangEnvironment(
  { rank, worldSize, place, pod }: Assignment,
  host: string,
  port: number,
): Environment {
  const hosts = place?.hosts.join(",") ?? host;
  const variables = {
    MUSTER_LEADER_HOST: host,
    ...(hosts.length <= MAX_HOSTS_LENGTH && { MUSTER_HOSTS: hosts }),
    MUSTER_LOCAL_RANK: place?.localRank ?? 0,
    MUSTER_LOCAL_SIZE: place?.localSize ?? 1,
    MASTER_ADDR: host,
    MASTER_PORT: port,
    RANK: rank,
    WORLD_SIZE: worldSize,
    NODE_RANK: rank,
    PET_NNODES: worldSize,
    PET_NODE_RANK: rank,
    PET_MASTER_ADDR: host,
    PET_MASTER_PORT: port,
    // This names a process's GPU, and tells Lightning to start no workers. Only a rank with one GPU needs none.
    ...(requestOf(pod, GPU) === 1000n && { LOCAL_RANK: 0 }),
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, String(value)]));
}
