import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { type Binding, readBinding, requireSameBackEnd, writeBinding } from "./binding.js";
import { Chain } from "./chain.js";
import { Cursor } from "./cursor.js";
import { DEFAULT_TOPIC, type KafkaOptions } from "./kafka/options.js";
import { type Log, LogDamaged, LogMisconfigured, START } from "./log.js";
import { markRestored } from "./restored.js";
import { openSqliteStore } from "./sqlite.js";
import type { RecordStore } from "./store.js";

export interface OpenLogOptions {
  readonly dir: string;
  /** Without it, the log is embedded in `dir`. */
  readonly kafka?: KafkaOptions | undefined;
  /** Creates and changes nothing, and finds the directory's Kafka topic unaided. Safe beside a server. */
  readonly readOnly?: boolean | undefined;
}

export const embeddedLogPath = (dir: string): string => join(dir, "log.db");

/** Opens the directory's log, and refuses any other. A writer calls `lockDirectory` first. */
export async function openLog({ dir, kafka: asked, readOnly = false }: OpenLogOptions): Promise<Log> {
  const known: Binding | undefined = readBinding(dir) ?? (existsSync(embeddedLogPath(dir)) ? {} : undefined);
  const chosen = asked ?? (readOnly ? known?.kafka : undefined);
  const kafka = chosen && { ...chosen, topic: chosen.topic ?? DEFAULT_TOPIC };
  if (known) requireSameBackEnd(dir, known, kafka?.topic);
  if (!readOnly) mkdirSync(dir, { recursive: true, mode: 0o700 });
  // No server has run on this log here, so it is a copy, such as a backup that 0.1.0 made.
  if (!readOnly && known && !readBinding(dir) && !existsSync(join(dir, "views"))) markRestored(dir);

  const create = !readOnly && !known?.firstHash;
  const store = kafka
    ? await (await import("./kafka/store.js")).openKafkaStore(kafka, { create, readOnly })
    : openEmbedded(dir, create, readOnly);
  try {
    let firstHash = await firstHashOf(store);
    if (known?.firstHash && known.firstHash !== firstHash) throw notTheSameLog(dir, store, firstHash);
    if (!readOnly) writeBinding(dir, { kafka, firstHash });
    return new Chain(store, {
      onFirstBatch(hash) {
        if (!readOnly && !firstHash) writeBinding(dir, { kafka, firstHash: hash });
        firstHash = hash;
      },
    });
  } catch (error) {
    await store.close();
    throw error;
  }
}

function openEmbedded(dir: string, create: boolean, readOnly: boolean): RecordStore {
  const path = embeddedLogPath(dir);
  if (!create && !existsSync(path))
    throw new LogMisconfigured(`There is no log in ${dir}: ${path} is missing`);
  return openSqliteStore(path, { readOnly });
}

async function firstHashOf(store: RecordStore): Promise<string | undefined> {
  if ((await store.end()) === 0) return undefined;
  const [first] = await store.fetch(0);
  return first && new Cursor(store, START).step(first).batch.hash;
}

function notTheSameLog(dir: string, store: RecordStore, firstHash: string | undefined): Error {
  return firstHash
    ? new LogMisconfigured(
        `${dir} belongs to another log than the one in ${store.name}. Choose another --dir`,
      )
    : new LogDamaged(
        `The log in ${store.name} is empty, but ${dir} has seen events in it. ` +
          "Restore it, or choose another --dir to start afresh",
      );
}
