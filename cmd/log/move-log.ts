import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Command } from "@commander-js/extra-typings";
import { dropCaches } from "../../infra/engine/replay.js";
import { moveToKafka } from "../../infra/log/copy.js";
import { DEFAULT_TOPIC } from "../../infra/log/kafka/options.js";
import { lockDirectory } from "../../infra/log/lock.js";
import type { Checkpoint } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";
import { holdIfRestored } from "../../infra/log/restored.js";
import { defaultServerDir } from "../../infra/support/paths.js";
import { Misuse } from "../support/failure.js";
import { examples } from "../support/options/help.js";
import { brokersInEnvironment, kafkaOptions, withKafkaSecurity } from "../support/options/kafka.js";
import { collectList, parseName } from "../support/options/parsers.js";
import { note } from "../support/output/print.js";

export const command = withKafkaSecurity(
  new Command("move-log")
    .option("--dir <dir>", "the directory of a stopped server, or a backup", parseName, defaultServerDir())
    .option("--kafka <brokers>", "the brokers, as HOST:PORT,… (or MUSTER_KAFKA)", collectList)
    .option("--topic <name>", `a topic that is new or empty (default: "${DEFAULT_TOPIC}")`, parseName),
)
  .description("Move an embedded log to Kafka, with its chain intact. If it is cut short, run it again.")
  .addHelpText("after", examples(["muster move-log --dir /var/lib/muster --kafka kafka-1:9092,kafka-2:9092"]))
  .action(async (flags) => {
    const kafka = kafkaOptions(flags, flags.kafka ?? brokersInEnvironment(), flags.topic);
    if (!kafka) throw new Misuse("say where the log goes, with --kafka");
    const dir = resolve(flags.dir);
    if (!existsSync(dir)) throw new Error(`There is no log in ${dir}`);
    const lock = lockDirectory(dir, "Stop it first");
    const move = async (): Promise<Checkpoint> => {
      const end = await moveToKafka(dir, kafka, () => dropCaches(dir));
      // The first server to start on the topic may be one with an empty directory.
      const log = await openLog({ dir, kafka });
      await holdIfRestored(log, dir).finally(() => log.close());
      return end;
    };
    const { position, hash } = await move().finally(() => lock.release());
    note(`Moved the log, up to position ${position} (hash ${hash}).`);
    note(`Start the server with --kafka ${kafka.brokers.join(",")} --topic ${kafka.topic ?? DEFAULT_TOPIC}.`);
  });
