import { resolve } from "node:path";
import { Command } from "@commander-js/extra-typings";
import { durationText } from "../../infra/support/time.js";
import { logOptions, withLog } from "../support/options/log.js";
import { note } from "../support/output/print.js";

export const repairClock = logOptions(new Command("repair-clock"))
  .description(
    "Put back the times that a clock stamped while it was ahead. Stop every server of the cell first",
  )
  .option("--yes", "repair; without it, only say what would change")
  .action(async (options) => {
    const [{ LARGE_LEAD_MS }, { withRepairs }, { planRepair }, { lockDirectory }] = await Promise.all([
      import("../../infra/engine/clock.js"),
      import("../../infra/engine/replay.js"),
      import("../../infra/log/clock-repairs.js"),
      import("../../infra/log/lock.js"),
    ]);
    const dir = resolve(options.dir);
    // Opening it to read refuses a directory without a log, where opening it to write would make one.
    await withLog(options, async () => {});
    const lock = lockDirectory(dir, "Stop it first");
    const repair = (): Promise<void> =>
      withLog({ ...options, writes: options.yes }, async (log) => {
        const plan = await withRepairs(log, dir, (read) => planRepair(read, Date.now(), LARGE_LEAD_MS));
        if (!plan)
          return note("The log's time is not ahead of this machine's clock. There is nothing to repair.");
        note(
          `The events from position ${plan.from} to ${plan.position - 1} are ${durationText(plan.leadMs)} ahead of this machine's clock.`,
        );
        if (!options.yes) throw new Error("nothing was changed; if this machine's clock is right, add --yes");
        await plan.apply();
        note("Repaired. Each server replays the log at its next start.");
      });
    await repair().finally(() => lock.release());
  });
