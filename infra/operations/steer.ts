import type { Caller } from "../../domain/access/caller.js";
import { type Selection, type Steering, select, steer } from "../../domain/jobs/steer.js";
import { protectKeptStarts } from "../../domain/workflows/scheduling/extensions.js";
import type { Core } from "../engine/core.js";
import { untilArrived } from "./admit.js";

/** A command on more jobs than this is carried out in steps, so that other calls are still answered. */
export const STEP_JOBS = 500;

/**
 * Steers the selected jobs, and returns the ids of those that had not ended.
 * The newest go first, so that the room that one leaves is not given to another that is about to go.
 */
export async function steerJobs(
  core: Core,
  caller: Caller,
  selection: Selection,
  steering: Steering,
): Promise<string[]> {
  const { engine, query } = core;
  if (!selection.jobIds?.length) await untilArrived(core, selection);
  let left: string[] | undefined;
  const done: string[][] = [];
  do {
    const changed = await engine.execute(caller, (state, { nowMs }) => {
      const { jobs } = state;
      left ??= select(jobs, caller, selection, steering);
      if (steering.newLimitOf) protectKeptStarts(state, caller, left, steering.newLimitOf, nowMs);
      return steer(jobs, caller, left.splice(-STEP_JOBS), steering);
    });
    done.push(changed);
    // Others' queries wait for the read models, which must not fall many steps behind.
    if (left?.length) await query(() => undefined);
  } while (left?.length);
  return done.reverse().flat();
}
