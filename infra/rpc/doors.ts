import type { Cell } from "../cell.js";
import { consoleDoor } from "../console/door.js";
import { armadaDoor } from "./armada/door.js";
import { cloudTpuDoor } from "./cloud-tpu/door.js";
import type { Door } from "./door.js";
import { agentService } from "./muster/agents.js";
import { backupService } from "./muster/backup.js";
import { clusterDoor } from "./muster/clusters.js";
import { coordinatorService } from "./muster/coordinators.js";
import { jobService } from "./muster/jobs.js";
import { logService } from "./muster/log.js";
import { nodeService } from "./muster/nodes.js";
import { queueService } from "./muster/queues.js";
import { relayDoor } from "./muster/relay.js";
import { reservationService } from "./muster/reservations.js";
import { tfDataService } from "./muster/tf-data.js";
import { tokenService } from "./muster/tokens.js";
import { usageService } from "./muster/usage.js";
import { rainbowDoors } from "./rainbow/door.js";

export interface DoorOptions {
  /** With it, clusters register through Rainbow's API. Without it, that API is closed. */
  readonly rainbowSecret?: string;
}

/** Every API on the server's main port. */
export function createDoors(cell: Cell, options: DoorOptions = {}): Door[] {
  return [
    {
      services: [
        jobService(cell),
        queueService(cell),
        tokenService(cell),
        nodeService(cell),
        reservationService(cell),
        logService(cell),
        backupService(cell),
        usageService(cell),
        tfDataService(cell),
        agentService(cell),
        coordinatorService(cell),
      ],
    },
    relayDoor(cell),
    clusterDoor(cell),
    consoleDoor(),
    armadaDoor(cell),
    ...rainbowDoors(cell, options.rainbowSecret),
    cloudTpuDoor(cell),
  ];
}
