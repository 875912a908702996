import type { Cell } from "../../effects/cell.js";
import type { Door } from "../../rpc/door.js";
import { binocularsService } from "./binoculars.js";
import { eventService } from "./events.js";
import { jobsService } from "./jobs.js";
import { queueService } from "./queue-service.js";
import { armadaJson } from "./rest.js";
import { submitService } from "./submit.js";

export function armadaDoor(cell: Cell): Door {
  return {
    services: [
      submitService(cell),
      queueService(cell),
      eventService(cell),
      jobsService(cell),
      binocularsService(cell),
    ],
    routes: [{ method: "GET", path: "/health", access: "public", handle: () => ({ status: 204 }) }],
    rest: armadaJson,
  };
}
