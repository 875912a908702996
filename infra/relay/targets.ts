import type { Cell } from "../cell.js";
import type { Target } from "./call.js";
import type { Targets } from "./carry.js";

/** All that a relay can stand for. */
export function relayTargets(_cell: Cell): Targets {
  return new Map<string, Target>([]);
}
