import { createHash } from "node:crypto";
import { closeSync, existsSync, fstatSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MEANING } from "../../../domain/meaning.js";
import { sha256 } from "../../log/batch.js";
import { replaceDurably } from "../../support/durable-file.js";
import type { Replica } from "../replica.js";
import { decodeChunks, encodeChunks } from "./codec.js";

const HASH_BYTES = 32;
const SIZE_BYTES = 4;
const VERSION_HASH = sha256(Buffer.from(`state ${MEANING.state}`));

export const snapshotPath = (dir: string): string => join(dir, "snapshot");

const chained = (hash: Buffer, chunk: Uint8Array): Buffer =>
  createHash("sha256").update(hash).update(chunk).digest();

/**
 * The file holds the hash of its version, then chunks, so that it is never in memory whole. Each has its size,
 * its data, and a hash of that and the hash before.
 */
export function writeSnapshot(dir: string, replica: Replica): void {
  replaceDurably(snapshotPath(dir), (file) => {
    let hash = VERSION_HASH;
    writeFileSync(file, hash);
    encodeChunks(replica, (chunk) => {
      const size = Buffer.alloc(SIZE_BYTES);
      size.writeUInt32LE(chunk.length);
      hash = chained(hash, chunk);
      writeFileSync(file, Buffer.concat([size, chunk, hash]));
    });
  });
}

function* chunksOf(file: number): Generator<Uint8Array> {
  let left = fstatSync(file).size;
  const read = (size: number): Buffer => {
    if (size > left) throw new Error("it is damaged");
    left -= size;
    const bytes = Buffer.allocUnsafe(size);
    return bytes.subarray(0, readSync(file, bytes));
  };
  let hash = read(HASH_BYTES);
  if (!hash.equals(VERSION_HASH)) throw new Error("it was made by a version of Muster with another state");
  for (;;) {
    const chunk = read(read(SIZE_BYTES).readUInt32LE());
    hash = chained(hash, chunk);
    if (!hash.equals(read(HASH_BYTES))) throw new Error("it is damaged");
    yield chunk;
  }
}

/** A snapshot that cannot be used is deleted, and `onUseless` is told why. */
export async function readSnapshot(
  dir: string,
  onUseless: (why: string) => void,
): Promise<Replica | undefined> {
  const path = snapshotPath(dir);
  if (!existsSync(path)) return undefined;
  try {
    const file = openSync(path, "r");
    try {
      return decodeChunks(chunksOf(file)) as Replica;
    } finally {
      closeSync(file);
    }
  } catch (error) {
    onUseless((error as Error).message);
    rmSync(path, { recursive: true, force: true });
    return undefined;
  }
}
