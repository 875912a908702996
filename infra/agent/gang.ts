import type { Assignment } from "../../gen/muster/v1/agent_service_pb.js";
import type { Environment } from "./executor.js";

export function inGang({ worldSize, spec }: Assignment): boolean {
  return worldSize > 1 || spec?.gang !== undefined;
}

/** Where rank 0 is, also under the names that `torch.distributed` reads. */
export function gangEnvironment({ rank, worldSize }: Assignment, host: string, port: number): Environment {
  return {
    MUSTER_LEADER_HOST: host,
    MASTER_ADDR: host,
    MASTER_PORT: String(port),
    RANK: String(rank),
    WORLD_SIZE: String(worldSize),
    // A rank sees only its own GPUs, so its first is always 0.
    LOCAL_RANK: "0",
  };
}
