import { existsSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { MEANING } from "../../../domain/meaning.js";
import { sha256 } from "../../log/batch.js";
import { writeDurably } from "../../support/durable-file.js";
import type { Replica } from "../replica.js";
import { decodeData, encodeData } from "./codec.js";

const HASH_BYTES = 32;
const VERSION_HASH = sha256(Buffer.from(`state ${MEANING.state}`));

export const snapshotPath = (dir: string): string => join(dir, "snapshot");

/** The file holds the hash of its version, the hash of the data, and the data. */
export function writeSnapshot(dir: string, replica: Replica): void {
  const data = encodeData(replica);
  writeDurably(snapshotPath(dir), Buffer.concat([VERSION_HASH, sha256(data), data]));
}

/** A snapshot that cannot be used is deleted, and `onUseless` is told why. */
export async function readSnapshot(
  dir: string,
  onUseless: (why: string) => void,
): Promise<Replica | undefined> {
  const path = snapshotPath(dir);
  if (!existsSync(path)) return undefined;
  try {
    const bytes = await readFile(path);
    const data = bytes.subarray(2 * HASH_BYTES);
    if (!sha256(data).equals(bytes.subarray(HASH_BYTES, 2 * HASH_BYTES))) throw new Error("it is damaged");
    if (!VERSION_HASH.equals(bytes.subarray(0, HASH_BYTES)))
      throw new Error("it was made by a version of Muster with another state");
    return decodeData(data) as Replica;
  } catch (error) {
    onUseless((error as Error).message);
    rmSync(path, { recursive: true, force: true });
    return undefined;
  }
}
