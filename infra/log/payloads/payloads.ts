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

/** What the store holds of one payload, as keys of chunks. */
export interface Stored {
  /** Of every copy, whole or not. */
  readonly all: readonly string[];
  /** Of the newest copy that is whole, in order. Empty if none is. */
  readonly whole: readonly string[];
}

/**
 * A copy's chunks are `KEY/COPY.0`, `KEY/COPY.1` and so on, and then `KEY/COPY.last-N`, which follows N others. That one
 * is written last, and sorts last.
 */
const chunkKey = (copy: string, index: number, isLast: boolean): string =>
  `${copy}.${isLast ? "last-" : ""}${index}`;
const LAST_CHUNK = /^(.*)\.last-(\d+)$/s;

/**
 * Whole payloads, in a store of chunks. A deletion may land long after it was sent, so no chunk's key is used twice:
 * each writing of a payload is a copy with a name of its own, and later names sort later.
 */
export class Payloads {
  constructor(
    readonly chunks: ChunkStore,
    private readonly chunkBytes = CHUNK_BYTES,
  ) {}

  async look(key: string): Promise<Stored> {
    const sizes = await this.chunks.list(`${key}/`);
    const all = [...sizes.keys()];
    const copies = all.flatMap((last) => {
      const [, copy, count] = LAST_CHUNK.exec(last) ?? [];
      return copy
        ? [[...Array.from({ length: Number(count) }, (_, index) => chunkKey(copy, index, false)), last]]
        : [];
    });
    return { all, whole: copies.findLast((chunks) => chunks.every((chunk) => sizes.has(chunk))) ?? [] };
  }

  /** Without a name for the copy, the pieces are only checked. */
  async put(owner: string, id: string, pieces: AsyncIterable<Uint8Array>, name?: string): Promise<void> {
    const copy = `${payloadKey(owner, id)}/${name}`;
    const digest = createHash("sha256");
    let [held, size, index, room] = [Buffer.alloc(0), 0, 0, Number.POSITIVE_INFINITY];
    for await (const piece of pieces) {
      digest.update(piece);
      size += piece.length;
      if (size > MAX_PAYLOAD_BYTES)
        throw new Refusal("exhausted", `a payload has at most ${bytesText(MAX_PAYLOAD_BYTES)}B`);
      if (!name) continue;
      held = Buffer.concat([held, piece]);
      if (index === 0 && held.length > this.chunkBytes) room = await this.#roomOf(owner);
      if (size > room)
        throw new Refusal(
          "exhausted",
          `one user's payloads take at most ${bytesText(MAX_BYTES_PER_OWNER)}B; those of ended jobs go in time`,
        );
      for (; held.length > this.chunkBytes; held = held.subarray(this.chunkBytes))
        await this.chunks.put(chunkKey(copy, index++, false), held.subarray(0, this.chunkBytes));
    }
    if (size === 0) throw invalid("data", "a payload cannot be empty");
    if (digest.digest("hex") !== id) throw invalid("id", "is not the SHA-256 of the data");
    if (name) await this.chunks.put(chunkKey(copy, index, true), held);
  }

  /** Makes a new copy of the whole one. False if that is gone, or goes meanwhile. */
  async renew(key: string, { whole }: Stored, name: string): Promise<boolean> {
    for (const [index, chunk] of whole.entries()) {
      const bytes = await this.chunks.get(chunk);
      if (!bytes) return false;
      await this.chunks.put(chunkKey(`${key}/${name}`, index, index === whole.length - 1), bytes);
    }
    return whole.length > 0;
  }

  /** For a payload of one chunk. */
  async readSmall(key: string): Promise<Uint8Array | undefined> {
    const [chunk] = (await this.look(key)).whole;
    return chunk === undefined ? undefined : this.chunks.get(chunk);
  }

  async *read(key: string): AsyncGenerator<Uint8Array> {
    const gone = (): Refusal => new Refusal("not-found", "it is no longer in the payload store");
    const { whole } = await this.look(key);
    if (whole.length === 0) throw gone();
    for (const chunk of whole) {
      const bytes = await this.chunks.get(chunk);
      if (!bytes) throw gone();
      yield bytes;
    }
  }

  /** Also of those that are not whole. */
  async keys(): Promise<Set<string>> {
    const chunks = [...(await this.chunks.list()).keys()];
    return new Set(chunks.map((key) => key.slice(0, key.lastIndexOf("/"))));
  }

  /** Only the chunks that were seen, so that it spares any copy that has been made since. */
  async delete({ all }: Stored): Promise<void> {
    for (const chunk of all.toReversed()) await this.chunks.delete(chunk);
  }

  async #roomOf(owner: string): Promise<number> {
    const sizes = [...(await this.chunks.list(payloadKey(owner, ""))).values()];
    return sizes.reduce((room, size) => room - size, MAX_BYTES_PER_OWNER);
  }
}
