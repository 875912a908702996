import { consoleDoor } from "../console/door.js";
import { armadaDoor } from "../doors/armada/door.js";
import { cloudTpuDoor } from "../doors/cloud-tpu/door.js";
import { agentService } from "../doors/muster/agents.js";
import { backupService } from "../doors/muster/backup.js";
import { cellService } from "../doors/muster/cell.js";
import { clusterDoor } from "../doors/muster/clusters.js";
import { coordinatorService } from "../doors/muster/coordinators.js";
import { jobService } from "../doors/muster/jobs.js";
import { logService } from "../doors/muster/log.js";
import { nodeService } from "../doors/muster/nodes.js";
import { payloadService } from "../doors/muster/payloads.js";
import { queueService } from "../doors/muster/queues.js";
import { relayDoor } from "../doors/muster/relay.js";
import { reservationService } from "../doors/muster/reservations.js";
import { sessionService } from "../doors/muster/sessions.js";
import { tfDataService } from "../doors/muster/tf-data.js";
import { tokenService } from "../doors/muster/tokens.js";
import { usageService } from "../doors/muster/usage.js";
import { rainbowDoors } from "../doors/rainbow/door.js";
import type { Cell } from "../effects/cell.js";
import type { Door } from "../rpc/door.js";
import { relayTargets } from "./relay-targets.js";

export interface DoorOptions {
  /** With it, clusters register through Rainbow's API. Without it, that API is closed. */
  readonly rainbowSecret?: string;
  /** Rainbow's `Satisfy` answers callers who bring no token. */
  readonly rainbowPublicSatisfy?: boolean;
  readonly notifyCommand?: string;
  /** The server's own, if it has one. */
  readonly authority?: { readonly pin: string; readonly key: string };
}

/** Every API on the server's main port. */
export function createDoors(cell: Cell, options: DoorOptions = {}): Door[] {
  return [
    {
      services: [
        jobService(cell, !!options.notifyCommand),
        payloadService(cell),
        sessionService(cell),
        queueService(cell),
        tokenService(cell, options.authority?.pin),
        nodeService(cell),
        reservationService(cell),
        logService(cell),
        cellService(cell),
        backupService(cell, options.authority?.key),
        usageService(cell),
        tfDataService(cell),
        agentService(cell),
        coordinatorService(cell),
      ],
    },
    relayDoor(cell, relayTargets(cell)),
    clusterDoor(cell),
    consoleDoor(),
    armadaDoor(cell),
    ...rainbowDoors(cell, options.rainbowSecret, options.rainbowPublicSatisfy),
    cloudTpuDoor(cell),
  ];
}
