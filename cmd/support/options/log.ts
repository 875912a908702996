import { resolve } from "node:path";
import type { Command } from "@commander-js/extra-typings";
import type { KafkaOptions } from "../../../infra/log/kafka/options.js";
import type { Log } from "../../../infra/log/log.js";
import { defaultServerDir } from "../../../infra/support/paths.js";
import { type KafkaSecurityFlags, kafkaOptions, withKafkaSecurity } from "./kafka.js";
import { collectList, parseName } from "./parsers.js";

export interface LogOptions extends KafkaSecurityFlags {
  readonly dir: string;
  readonly kafka?: string[];
  readonly topic?: string;
  /** The caller holds the directory's lock. */
  readonly writes?: boolean | undefined;
}

/** For a command that reads a log without its server. */
export function logOptions(command: Command) {
  return withKafkaSecurity(
    command
      .option("--dir <dir>", "the server's directory", parseName, defaultServerDir())
      .option(
        "--kafka <brokers>",
        "the log's brokers (default: those that the directory last used)",
        collectList,
      )
      .option("--topic <name>", "the log's topic (default: the directory's)", parseName),
  );
}

/** Unless it `writes`, this changes nothing in the directory. */
export async function withLog<T>(
  options: LogOptions,
  work: (log: Log, kafka?: KafkaOptions) => Promise<T>,
): Promise<T> {
  const [{ readBinding }, { openLog }] = await Promise.all([
    import("../../../infra/log/binding.js"),
    import("../../../infra/log/open.js"),
  ]);
  if (options.topic && !options.kafka) throw new Error("--topic needs --kafka");
  const dir = resolve(options.dir);
  const bound = readBinding(dir)?.kafka;
  const kafka = kafkaOptions(options, options.kafka ?? bound?.brokers, options.topic ?? bound?.topic);
  const log = await openLog({ dir, kafka, readOnly: !options.writes });
  try {
    return await work(log, kafka);
  } finally {
    await log.close();
  }
}
