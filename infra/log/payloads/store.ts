import { join } from "node:path";
import { DEFAULT_TOPIC, type KafkaOptions } from "../kafka/options.js";
import type { ChunkStore } from "./chunks.js";
import { openSqliteChunks } from "./sqlite.js";

export interface Chunk {
  readonly key: string;
  readonly data: Uint8Array;
}

export const embeddedPayloadsPath = (dir: string): string => join(dir, "payloads.db");

/** The store that goes with the log in `dir`, or in Kafka. Kafka takes about `scrubMs` to drop what is deleted. */
export async function openChunks(dir: string, kafka?: KafkaOptions, scrubMs?: number): Promise<ChunkStore> {
  if (!kafka) return openSqliteChunks(embeddedPayloadsPath(dir));
  const { KafkaChunks } = await import("./kafka.js");
  return new KafkaChunks({ ...kafka, topic: `${kafka.topic ?? DEFAULT_TOPIC}.payloads` }, scrubMs);
}

/** By rising key, so a copy has a payload's last chunk only if it has the rest. */
export async function* allChunks(store: ChunkStore): AsyncGenerator<Chunk> {
  for (const key of (await store.list()).keys()) {
    const data = await store.get(key);
    if (data) yield { key, data };
  }
}

/** Closes both stores. */
export async function copyChunks(from: ChunkStore, to: ChunkStore): Promise<void> {
  try {
    for await (const { key, data } of allChunks(from)) await to.put(key, data);
  } finally {
    await Promise.all([from.close(), to.close()]);
  }
}
