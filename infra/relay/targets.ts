import type { Cell } from "../cell.js";
import { coordinatorTarget } from "../rpc/coordination/target.js";
import { tfDataTargets } from "../rpc/tf-data/relayed.js";
import type { Target } from "./call.js";
import type { Targets } from "./carry.js";

/** All that a relay can stand for. */
export function relayTargets(cell: Cell): Targets {
  return new Map<string, Target>([
    ["coordinator", coordinatorTarget(cell, cell.coordinators)],
    ...tfDataTargets(cell),
  ]);
}
