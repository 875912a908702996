import { type LogEntry, LogEntrySchema } from "../gen/muster/v1/log_service_pb.js";
import { tailLog } from "../infra/client/tail.js";
import { clientCommand, withConnection } from "./options/client.js";
import { examples } from "./options/help.js";
import { collectList, parseName, wholeNumber } from "./options/parsers.js";
import { drained, show } from "./output/print.js";
import { timeText } from "./output/time.js";

function entryLine({ position, event, summary }: LogEntry): string[] {
  return [`${String(position).padStart(7)}  ${timeText(event?.time)}  ${event?.actor.padEnd(8)}  ${summary}`];
}

export const command = clientCommand("audit")
  .description("Print the log's events in order: position, time, actor and what happened.")
  .option("--job <ids>", "only these jobs' events", collectList)
  .option("-s, --job-set <name>", "only this job set's", parseName)
  .option("-q, --queue <name>", "the job set's queue", parseName)
  .option("--after <position>", "start after this position", wholeNumber(0, Number.MAX_SAFE_INTEGER))
  .option("-f, --follow", "go on with new events")
  .addHelpText("after", examples(["muster audit --job 01jb2", "muster audit --follow --json"]))
  .action((options) =>
    withConnection(options, async (connection) => {
      const { job: jobIds, queue, jobSet, follow } = options;
      const jobs = jobIds || queue || jobSet ? { jobIds, queue, jobSet } : undefined;
      for await (const entry of tailLog(connection, {
        afterPosition: BigInt(options.after ?? 0),
        follow,
        jobs,
      })) {
        show(options, LogEntrySchema, entry, entryLine);
        await drained();
      }
    }),
  );
