import { resolve } from "node:path";
import { Command } from "@commander-js/extra-typings";
import { rebuildViews } from "../infra/engine/replay.js";
import { lockDirectory } from "../infra/log/lock.js";
import { examples } from "./options/help.js";
import { logOptions, withLog } from "./options/log.js";
import { note } from "./output/print.js";
import { plural } from "./output/text.js";

export const command = logOptions(new Command("replay"))
  .description("Throw away a stopped server's read models, and build them again from its log.")
  .addHelpText("after", examples(["muster replay --dir /var/lib/muster"]))
  .action((options) =>
    withLog(options, async (log) => {
      const dir = resolve(options.dir);
      const lock = lockDirectory(dir);
      const { events, position } = await rebuildViews({ log, dir }).finally(() => lock.release());
      note(`Rebuilt the read models from ${plural(events, "event")}, up to position ${position}.`);
    }),
  );
