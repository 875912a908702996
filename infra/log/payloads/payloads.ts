import { createHash } from "node:crypto";
import {
  CHUNK_BYTES,
  MAX_BYTES_PER_OWNER,
  MAX_PAYLOAD_BYTES,
  payloadKey,
} from "../../../domain/jobs/payloads.js";
import { invalid, Refusal } from "../../../domain/refusal.js";
import { bytesText } from "../../support/words.js";
import type { ChunkStore } from "./chunks.js";

/** It is written last and deleted first, so a payload that has it is whole. It sorts after the numbered chunks. */
const LAST = "last";

const chunkKey = (key: string, part: number | typeof LAST): string => `${key}/${part}`;

/** Whole payloads, in a store of chunks. */
export class Payloads {
  constructor(readonly chunks: ChunkStore) {}

  /** How many chunks the payload has; 0 unless it is whole. */
  async count(key: string): Promise<number> {
    const sizes = await this.chunks.list(`${key}/`);
    return sizes.has(chunkKey(key, LAST)) ? sizes.size : 0;
  }

  async put(owner: string, id: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
    const key = payloadKey(owner, id);
    // The pieces of a payload that is whole are only checked, so that wrong ones cannot damage it.
    const isNew = (await this.count(key)) === 0;
    if (isNew) await this.delete(key);
    const digest = createHash("sha256");
    let [held, size, index, room] = [Buffer.alloc(0), 0, 0, Number.POSITIVE_INFINITY];
    for await (const piece of pieces) {
      digest.update(piece);
      size += piece.length;
      if (size > MAX_PAYLOAD_BYTES)
        throw new Refusal("exhausted", `a payload has at most ${bytesText(MAX_PAYLOAD_BYTES)}B`);
      if (!isNew) continue;
      held = Buffer.concat([held, piece]);
      if (index === 0 && held.length > CHUNK_BYTES) room = await this.#roomOf(owner);
      if (size > room)
        throw new Refusal(
          "exhausted",
          `one user's payloads take at most ${bytesText(MAX_BYTES_PER_OWNER)}B; those of ended jobs go in time`,
        );
      for (; held.length > CHUNK_BYTES; held = held.subarray(CHUNK_BYTES))
        await this.chunks.put(chunkKey(key, index++), held.subarray(0, CHUNK_BYTES));
    }
    if (size === 0) throw invalid("data", "a payload cannot be empty");
    if (digest.digest("hex") !== id) throw invalid("id", "is not the SHA-256 of the data");
    if (isNew) await this.chunks.put(chunkKey(key, LAST), held);
  }

  /** For a payload of one chunk. */
  readSmall(key: string): Promise<Uint8Array | undefined> {
    return this.chunks.get(chunkKey(key, LAST));
  }

  async *read(key: string): AsyncGenerator<Uint8Array> {
    const count = await this.count(key);
    for (let index = 0; index === 0 || index < count; index++) {
      const chunk = await this.chunks.get(chunkKey(key, index < count - 1 ? index : LAST));
      if (!chunk) throw new Refusal("not-found", "it is no longer in the payload store");
      yield chunk;
    }
  }

  /** Also of those that are not whole. */
  async keys(): Promise<Set<string>> {
    const chunks = [...(await this.chunks.list()).keys()];
    return new Set(chunks.map((key) => key.slice(0, key.lastIndexOf("/"))));
  }

  async delete(key: string): Promise<void> {
    const chunks = [...(await this.chunks.list(`${key}/`)).keys()];
    for (const chunk of chunks.reverse()) await this.chunks.delete(chunk);
  }

  async #roomOf(owner: string): Promise<number> {
    const sizes = [...(await this.chunks.list(payloadKey(owner, ""))).values()];
    return sizes.reduce((room, size) => room - size, MAX_BYTES_PER_OWNER);
  }
}
