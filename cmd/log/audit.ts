import type { MessageInitShape } from "@bufbuild/protobuf";
import { Option } from "@commander-js/extra-typings";
import {
  type ListEventsRequestSchema,
  LogEntrySchema,
  LogService,
} from "../../gen/muster/v1/log_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { tailLog } from "../../infra/client/tail.js";
import { allOption, ownerOption, selectorOf } from "../jobs/selector.js";
import { Misuse } from "../support/failure.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { parsePosition, parseTime, requireInOrder } from "../support/options/moment.js";
import { collectList, parseCount, parseName } from "../support/options/parsers.js";
import { drained, note, show } from "../support/output/print.js";
import { entryLine, joinFolds } from "./audit-lines.js";
import { verify } from "./verify.js";

type Asked = Pick<MessageInitShape<typeof ListEventsRequestSchema>, "jobs" | "filter" | "fold">;

/** The position after which the selection has this many lines. */
async function startOfLast(connection: Connection, asked: Asked, count: number): Promise<bigint> {
  const client = connection.client(LogService);
  let beforePosition = 0n;
  for (let left = count + 1; ; ) {
    const request = { ...asked, beforePosition, pageSize: left, brief: true };
    const { entries, nextBeforePosition } = await retrying(connection, () => client.listEvents(request));
    left -= entries.length;
    if (left <= 0) return entries.at(-1)?.position ?? 0n;
    if (nextBeforePosition === 0n) return 0n;
    beforePosition = nextBeforePosition;
  }
}

export const command = clientCommand("audit")
  .description("Print the log's events in order: position, time, actor and what happened.")
  .enablePositionalOptions()
  .allowExcessArguments()
  .addCommand(verify)
  .option("-f, --follow", "go on with new events")
  .option("--unfold", "a line for each heartbeat and split too")
  .optionsGroup("Filters:")
  .option("--job <ids>", "these jobs", collectList)
  .option("-s, --job-set <name>", "your jobs in this job set", parseName)
  .addOption(ownerOption())
  .addOption(allOption())
  .option("-q, --queue <name>", "this queue and its work", parseName)
  .option("--node <name>", "this node and the runs on it, as NAME or CLUSTER/NAME", parseName)
  .option("--actor <user>", 'what this user did; the server is "muster"', parseName)
  .option("--kind <kinds>", "these kinds, such as jobCancelRequested; they are not folded", collectList)
  .option("--request-id <id>", "what one call caused", parseName)
  .option("--since <time>", 'from this time, such as "2h ago" or "2026-03-01 03:12"', parseTime)
  .option("--until <time>", "up to this time", parseTime)
  .option("--after <position>", "after this position", parsePosition)
  .addOption(new Option("-n, --last <count>", "only the last few").argParser(parseCount).conflicts("after"))
  .addHelpText(
    "after",
    examples([
      ["muster audit --job 1042 --kind jobCancelRequested", "who cancelled my job"],
      ["muster audit --node gpu-3 --since 03:00 --until 03:30", "what happened there last night"],
      "muster audit --last 20 --follow",
    ]),
  )
  .action((options, { args: [stray] }) =>
    withConnection(options, async (connection) => {
      if (stray !== undefined)
        throw new Misuse(`write "--job ${stray}" for a job's events, or "verify" to check the log`);
      requireInOrder(options);
      if (options.owner && !options.job && !options.jobSet)
        throw new Misuse('--owner goes with --job-set; for what a user did, write "--actor USER"');
      const { job: jobIds, queue, jobSet, node, actor, requestId, kind: kinds, follow, last } = options;
      const asked = {
        jobs: jobIds || jobSet ? selectorOf(jobIds, options) : undefined,
        filter: { queue, node, actor, requestId, kinds, startTime: options.since, endTime: options.until },
        fold: !options.unfold && !kinds && !requestId,
      };
      const afterPosition =
        last === undefined ? BigInt(options.after ?? 0) : await startOfLast(connection, asked, last);
      const entries = tailLog(connection, { ...asked, afterPosition, follow, brief: !options.json });
      let found = false;
      for await (const entry of joinFolds(entries)) {
        found = true;
        show(options, LogEntrySchema, entry, entryLine);
        await drained();
      }
      if (!found && !options.json) note("No event matches.");
    }),
  );
