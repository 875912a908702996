import { coordinatorTarget } from "../doors/coordination/target.js";
import { tfDataTargets } from "../doors/tf-data/relayed.js";
import type { Cell } from "../effects/cell.js";
import type { Target } from "../relay/call.js";
import type { Targets } from "../relay/carry.js";

/** All that a relay can stand for. */
export function relayTargets(cell: Cell): Targets {
  return new Map<string, Target>([
    ["coordinator", coordinatorTarget(cell, cell.coordinators)],
    ...tfDataTargets(cell),
  ]);
}
