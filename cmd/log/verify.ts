import { resolve } from "node:path";
import { Command } from "@commander-js/extra-typings";
import { plural } from "../../domain/text.js";
import { type Head, headOf, headText, verifyLog } from "../../infra/log/verify.js";
import { examples } from "../support/options/help.js";
import { logOptions, withLog } from "../support/options/log.js";
import { refuse } from "../support/options/parsers.js";
import { note, print } from "../support/output/print.js";

/** Takes a head a line, so that a file of them can be given whole. */
function collectHeads(text: string, earlier: Head[] = []): Head[] {
  const heads = text.trim().split(/[\s,]+/);
  return [
    ...earlier,
    ...heads.map((head) => headOf(head) ?? refuse("write POSITION:HASH, as this command prints it")),
  ];
}

export const verify = logOptions(new Command("verify"))
  .description("Check the log's hash chain, and print its head. It needs no server, and is safe beside one")
  .option(
    "--head <position:hash>",
    "a head printed earlier, which the log must still have; repeatable",
    collectHeads,
  )
  .addHelpText(
    "after",
    examples([
      ["muster audit verify --dir /var/lib/muster >> heads.txt", "keep the heads on another machine"],
      'muster audit verify --dir /var/lib/muster --head "$(cat heads.txt)"',
    ]),
  )
  .action((options) =>
    withLog(options, async (log) => {
      const { head, events } = await verifyLog(log, options.head);
      if (head.position > 0) print(headText(head));
      const saved = options.head ? `, and has ${plural(options.head.length, "saved head")}` : "";
      const where = options.kafka?.join(",") ?? resolve(options.dir);
      note(`The log of ${where}: its chain of ${plural(events, "event")} is whole${saved}.`);
    }),
  );
