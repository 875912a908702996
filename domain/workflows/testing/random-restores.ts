import { record } from "../../decision.js";
import { ordersForJobs } from "../orders.js";
import { resumeCell } from "../restore.js";
import type { SimulatedArea } from "./area.js";

/** Holds are rare and short, so that the other areas still get their work started. */
export const RESTORES: SimulatedArea = {
  name: "restores",
  command: ({ restore }, context, random) =>
    !restore.heldAt && random.chance(0.05)
      ? record([{ area: { case: "cell", value: { kind: { case: "cellRestored", value: {} } } } }])
      : resumeCell(restore, context),
  check(state) {
    if (
      state.restore.heldAt &&
      ordersForJobs(state, state.jobs.byId.keys()).some(({ kind }) => kind === "start")
    )
      throw new Error("a held cell starts a pod");
  },
  finish: ({ restore }, context) => restore.heldAt && resumeCell(restore, context),
};
