import { fromBinary } from "@bufbuild/protobuf";
import { EventListSchema, type Payload } from "../../gen/muster/v1/batch_pb.js";
import { hex, type OpenedBatch, sha256, unseal, widthOf } from "./batch.js";
import { type Checkpoint, type Commit, LogDamaged } from "./log.js";
import type { RecordStore, StoredRecord } from "./store.js";

export interface Step {
  readonly batch: OpenedBatch;
  /** False for a duplicate, or for the batch of a writer that lost. */
  readonly counts: boolean;
}

/** Applies the reading rule to a store's records, in order. */
export class Cursor {
  /** Follows the last record read, which may be a chunk or a skipped batch. */
  tip: Checkpoint;
  readonly #store: RecordStore;
  readonly #chunks = new Map<string, Uint8Array>();

  constructor(store: RecordStore, after: Checkpoint) {
    this.#store = store;
    this.tip = after;
  }

  /** The records from `from` up to `end`, a fetch at a time. */
  async *pages(end: number, from = this.tip.offset): AsyncGenerator<readonly StoredRecord[]> {
    this.requireEnd(end);
    for (let offset = from; offset < end; ) {
      const page = (await this.#store.fetch(offset)).filter((record) => record.offset < end);
      const last = page.at(-1);
      if (!last) throw this.damage(offset, "the record is missing");
      yield page;
      offset = last.offset + 1;
    }
  }

  requireEnd(end: number): void {
    if (end >= this.tip.offset) return;
    throw new LogDamaged(
      `The log in ${this.#store.name} has lost data: it ends at offset ${end}, ` +
        `but had reached position ${this.tip.position} (offset ${this.tip.offset - 1})`,
    );
  }

  /** Offsets are reused after a loss, so a checkpoint holds only if its batch is still before it. */
  requireOwnBatch({ offset, bytes }: StoredRecord): void {
    const batch = unseal(bytes);
    if (typeof batch !== "string" && batch.hash === this.tip.hash && offset === this.tip.offset - 1) return;
    const why = typeof batch === "string" ? batch : "the batch is not the one that was read here before";
    throw this.damage(this.tip.offset - 1, why, this.tip.position);
  }

  step({ offset, bytes }: StoredRecord): Step {
    const batch = unseal(bytes);
    if (typeof batch === "string") throw this.damage(offset, batch);
    const { position, hash } = this.tip;
    if (batch.position <= position) {
      this.tip = { position, hash, offset: offset + 1 };
      return { batch, counts: false };
    }
    if (batch.position > position + 1) {
      throw this.damage(offset, `the next batch starts at ${batch.position}, so data was lost or reordered`);
    }
    if (batch.previousHash !== hash) {
      throw this.damage(offset, "the batch does not follow the one before it, so one of them was replaced");
    }
    this.tip = { position: position + widthOf(batch.content), hash: batch.hash, offset: offset + 1 };
    return { batch, counts: true };
  }

  /** Takes the batch that has just counted. A chunk is kept for its payload, and commits nothing. */
  commit({ content, position }: OpenedBatch): Commit | undefined {
    if (content.case === "chunk") {
      this.#chunks.set(hex(sha256(content.value)), content.value);
      return undefined;
    }
    const events = content.case === "payload" ? this.#join(content.value, position) : content.value?.events;
    if (this.#chunks.size > 0) this.#chunks.clear();
    return events && { events, end: this.tip };
  }

  damage(offset: number, why: string, position = this.tip.position + 1): LogDamaged {
    return new LogDamaged(
      `The log in ${this.#store.name} cannot be read at position ${position} (offset ${offset}): ${why}`,
    );
  }

  #join({ chunkHashes, eventCount }: Payload, position: number): Uint8Array[] {
    const broken = (why: string): LogDamaged => this.damage(this.tip.offset - 1, why, position);
    const chunks = chunkHashes.map((hash) => {
      const chunk = this.#chunks.get(hex(hash));
      if (!chunk) throw broken(`chunk ${hex(hash)} is missing`);
      return chunk;
    });
    const joined = Buffer.concat(chunks);
    const { events } = fromBinary(
      EventListSchema,
      new Uint8Array(joined.buffer, joined.byteOffset, joined.length),
    );
    if (events.length !== eventCount)
      throw broken(`its chunks hold ${events.length} events, not ${eventCount}`);
    return events;
  }
}
