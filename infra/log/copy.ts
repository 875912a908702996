import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { syncPath } from "../support/durable-file.js";
import { readBinding, writeBinding } from "./binding.js";
import { Cursor } from "./cursor.js";
import { DEFAULT_TOPIC, type KafkaOptions } from "./kafka/options.js";
import { type Checkpoint, LogDamaged, LogMisconfigured, START } from "./log.js";
import { embeddedLogPath, openLog } from "./open.js";
import { copyChunks, embeddedPayloadsPath, openChunks } from "./payloads/store.js";
import { markRestored } from "./restored.js";
import { openSqliteStore } from "./sqlite.js";
import type { RecordStore } from "./store.js";

/** What `Log.batches` yields. */
export type Batches = AsyncIterable<readonly Uint8Array[]>;

/** Reads the whole store, and checks its chain. */
async function endOf(store: RecordStore): Promise<Checkpoint> {
  const cursor = new Cursor(store, START);
  for await (const page of cursor.pages(await store.end())) for (const record of page) cursor.step(record);
  return cursor.tip;
}

/**
 * Copies batches byte for byte, so the chain stays whole, and reads the copy back. The store may hold the
 * start of the same log, from a copy that was cut short. Also tells whether every batch kept its offset.
 */
async function copy(batches: Batches, store: RecordStore): Promise<Checkpoint & { aligned: boolean }> {
  const had = await endOf(store);
  const source = new Cursor(store, START);
  const another = new LogMisconfigured(`The ${store.name} holds another log. Choose another --topic`);
  for await (const page of batches) {
    const missing = page.filter((bytes) => {
      const { batch } = source.step({ offset: source.tip.offset, bytes });
      if (batch.position > had.position) return true;
      if (source.tip.position >= had.position && batch.hash !== had.hash) throw another;
      return false;
    });
    if (missing.length > 0) await store.sendAll(missing);
  }
  if (had.position > source.tip.position) throw another;
  const end = await endOf(store);
  if (end.hash !== source.tip.hash) throw new LogDamaged(`The copy in ${store.name} differs from the log`);
  return { ...end, aligned: end.offset === source.tip.offset };
}

/**
 * Makes `dir` the directory of a server whose embedded log holds the batches. It appears whole or not at all:
 * whatever else belongs in it, `read` puts in the draft.
 */
export async function writeBackup(read: (draft: string) => Batches, dir: string): Promise<Checkpoint> {
  if (existsSync(dir) && readdirSync(dir).length > 0) throw new Error(`${dir} is not empty`);
  mkdirSync(dirname(dir), { recursive: true });
  const draft = mkdtempSync(`${dir}.partial-`);
  try {
    const store = openSqliteStore(embeddedLogPath(draft));
    const end = await copy(read(draft), store).finally(() => store.close());
    markRestored(draft);
    syncPath(draft);
    renameSync(draft, dir);
    syncPath(dirname(dir));
    return end;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/**
 * Copies the directory's embedded log and payloads to Kafka, and binds the directory to it. The caller holds the
 * directory's lock. `dropCaches` is called first if the offsets that they remember would be wrong.
 */
export async function moveToKafka(
  dir: string,
  asked: KafkaOptions,
  dropCaches: () => void,
): Promise<Checkpoint> {
  const path = embeddedLogPath(dir);
  const bound = readBinding(dir)?.kafka;
  if (bound) throw new LogMisconfigured(`The log of ${dir} is already in Kafka topic ${bound.topic}`);
  if (!existsSync(path)) throw new LogMisconfigured(`There is no log in ${dir}: ${path} is missing`);
  const kafka = { ...asked, topic: asked.topic ?? DEFAULT_TOPIC };
  const store = await (await import("./kafka/store.js")).openKafkaStore(kafka);
  try {
    const log = await openLog({ dir });
    const end = await copy(log.batches(), store).finally(() => log.close());
    if (!end.aligned || (await lengthOf(path)) !== end.offset) dropCaches();
    await copyChunks(await openChunks(dir), await openChunks(dir, kafka));
    writeBinding(dir, { kafka, firstHash: readBinding(dir)?.firstHash });
    // No server would ever delete the secrets in this copy.
    for (const suffix of ["", "-wal", "-shm"]) rmSync(embeddedPayloadsPath(dir) + suffix, { force: true });
    renameSync(path, `${path}.moved`);
    return end;
  } finally {
    await store.close();
  }
}

function lengthOf(path: string): Promise<number> {
  const store = openSqliteStore(path);
  return store.end().finally(() => store.close());
}
