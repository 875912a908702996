import type { Cell } from "../../cell.js";
import type { Door } from "../door.js";
import { eventService } from "./events.js";
import { submitService } from "./submit.js";

export function armadaDoor(cell: Cell): Door {
  return { services: [submitService(cell), eventService(cell)] };
}
