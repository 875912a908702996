import { readdir } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { Code, ConnectError } from "@connectrpc/connect";
import { quoted, Refusal } from "../../../domain/refusal.js";

const MAX_CHUNKS = 100_000;
/** The stream, the chunk's index in it, and how many elements it has. */
const CHUNK_NAME = /^chunk_(\d+)_(\d+)_-?\d+$/;

/** The files of a finished `distributed_save`, taking turns between its streams. */
export async function listChunks(path: string): Promise<string[]> {
  const named = `the snapshot at ${quoted(path)}`;
  if (!isAbsolute(path)) {
    throw new Refusal(
      "unimplemented",
      `${named} can be split only at an absolute path that the server can read`,
    );
  }
  const list = (dir: string): Promise<string[]> =>
    readdir(dir).catch((error: NodeJS.ErrnoException) => {
      throw new Refusal("wrong-state", `the server cannot read ${named} (${error.code})`);
    });
  const top = await list(path);
  if (top.includes("ERROR")) throw new Refusal("wrong-state", `${named} failed while it was being written`);
  // Trainers try again, and so wait for it. A `Refusal` would tell a relay that the server is away.
  if (!top.includes("DONE")) throw new ConnectError(`${named} is still being written`, Code.Unavailable);
  const chunks = (await list(join(path, "chunks"))).flatMap((name) => {
    const [, stream, index] = CHUNK_NAME.exec(name) ?? [];
    return index ? [{ name, stream: Number(stream), index: Number(index) }] : [];
  });
  if (chunks.length > MAX_CHUNKS)
    throw new Refusal("exhausted", `${named} has more than ${MAX_CHUNKS} chunks`);
  return chunks.sort((a, b) => a.index - b.index || a.stream - b.stream).map(({ name }) => name);
}
