import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { BackupService } from "../../gen/muster/v1/backup_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { type Batches, writeBackup } from "../../infra/log/copy.js";
import type { KafkaOptions } from "../../infra/log/kafka/options.js";
import type { Log } from "../../infra/log/log.js";
import { copyChunks, openChunks } from "../../infra/log/payloads/store.js";
import { writeDurably } from "../../infra/support/durable-file.js";
import { authorityKeyPath } from "../../infra/support/paths.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { withKafkaSecurity } from "../support/options/kafka.js";
import { withLog } from "../support/options/log.js";
import { parseName } from "../support/options/parsers.js";
import { note, print } from "../support/output/print.js";

async function* fromServer(connection: Connection, draft: string): Batches {
  const chunks = await openChunks(draft);
  try {
    for await (const { records, authorityKey, payloadChunk } of connection
      .client(BackupService)
      .readBatches({})) {
      if (authorityKey) writeDurably(authorityKeyPath(draft), authorityKey);
      if (payloadChunk) await chunks.put(payloadChunk.key, payloadChunk.data);
      yield records;
    }
  } finally {
    await chunks.close();
  }
}

async function* fromDirectory(
  dir: string,
  log: Log,
  kafka: KafkaOptions | undefined,
  draft: string,
): Batches {
  const key = authorityKeyPath(dir);
  if (existsSync(key)) writeDurably(authorityKeyPath(draft), readFileSync(key));
  yield* log.batches();
  // After the log, since a payload is stored before the job that names it.
  await copyChunks(await openChunks(dir, kafka), await openChunks(draft));
}

export const command = withKafkaSecurity(
  clientCommand("backup")
    .argument("<target>", "a new directory, from which `muster serve --dir` can start", parseName)
    .option("--dir <dir>", "read the log of this server's directory, and call no server", parseName),
)
  .description("Copy a server's log and payloads, while it runs, and check the copy's chain.")
  .addHelpText(
    "after",
    examples([
      ["muster backup /backups/monday", "Through the server's API, as an admin"],
      ["muster backup --dir /var/lib/muster /backups/monday", "On its machine, whether or not it runs"],
    ]),
  )
  .action(async (target, options) => {
    const { dir } = options;
    const { position, hash } = await (dir
      ? withLog({ ...options, dir }, (log, kafka) =>
          writeBackup((draft) => fromDirectory(dir, log, kafka, draft), resolve(target)),
        )
      : withConnection(options, (connection) =>
          writeBackup((draft) => fromServer(connection, draft), resolve(target)),
        ));
    if (options.json) print(JSON.stringify({ dir: resolve(target), position: String(position), hash }));
    else note(`Copied the log to ${resolve(target)}, up to position ${position} (hash ${hash}).`);
  });
