// A restored log may lack revocations, cancellations and endings, so its cell starts nothing until an admin has looked.

import type { CellEvent } from "../../gen/muster/v1/cell_pb.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import { requireAdmin } from "../access/permissions.js";
import { type Context, type Decision, record } from "../decision.js";

export interface Restore {
  /** While the cell is held: the time of the last event that the restored log had. */
  heldAt: Event["time"];
}

export const HELD =
  'the cell was restored from a backup, and is held until an admin runs "muster cell resume"';

export function evolveRestore(restore: Restore, { kind }: CellEvent, time: Event["time"]): void {
  if (kind.case === "cellRestored") restore.heldAt ??= time;
  else if (kind.case === "cellResumed") restore.heldAt = undefined;
}

export function resumeCell({ heldAt }: Restore, { caller }: Context): Decision<void> {
  requireAdmin(caller, "let a restored cell go on");
  return record(
    heldAt ? [{ area: { case: "cell", value: { kind: { case: "cellResumed", value: {} } } } }] : [],
  );
}
