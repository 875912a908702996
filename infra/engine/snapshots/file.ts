import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { sha256 } from "../../log/batch.js";
import { writeDurably } from "../../support/durable-file.js";
import type { Replica } from "../replica.js";
import { decodeData, encodeData } from "./codec.js";

const HASH_BYTES = 32;
/** The code that gives a snapshot its meaning. */
const RULES = ["../../../domain", "../../../gen/muster", ".."];

export const snapshotPath = (dir: string): string => join(dir, "snapshot");

let rulesHash: Buffer | undefined;

/** The state has no schema, so a snapshot is good only for the very code that made it. */
function hashOfRules(): Buffer {
  if (rulesHash) return rulesHash;
  const hash = createHash("sha256");
  for (const folder of RULES.map((path) => fileURLToPath(new URL(path, import.meta.url)))) {
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).sort();
    for (const name of names)
      if (/(?<!\.d)\.[jt]s$/.test(name)) hash.update(readFileSync(join(folder, name)));
  }
  rulesHash = hash.digest();
  return rulesHash;
}

/** The file holds the hash of the rules, the hash of the data, and the data. */
export function writeSnapshot(dir: string, replica: Replica): void {
  const data = encodeData(replica);
  writeDurably(snapshotPath(dir), Buffer.concat([hashOfRules(), sha256(data), data]));
}

/** A snapshot that cannot be used is deleted, and `onUseless` is told why. */
export async function readSnapshot(
  dir: string,
  onUseless: (why: string) => void,
): Promise<Replica | undefined> {
  const [path, rules] = [snapshotPath(dir), hashOfRules()];
  if (!existsSync(path)) return undefined;
  try {
    const bytes = await readFile(path);
    const data = bytes.subarray(2 * HASH_BYTES);
    if (!sha256(data).equals(bytes.subarray(HASH_BYTES, 2 * HASH_BYTES))) throw new Error("it is damaged");
    if (!rules.equals(bytes.subarray(0, HASH_BYTES))) throw new Error("another version of Muster made it");
    return decodeData(data) as Replica;
  } catch (error) {
    onUseless((error as Error).message);
    rmSync(path, { recursive: true, force: true });
    return undefined;
  }
}
