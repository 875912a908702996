import { createHash } from "node:crypto";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { build } from "../../domain/wire/build.js";
import { encode } from "../../domain/wire/encode.js";
import {
  type Batch,
  BatchSchema,
  EventListSchema,
  PayloadSchema,
  RecordSchema,
} from "../../gen/muster/v1/batch_pb.js";
import { type Checkpoint, MAX_APPEND_BYTES, MAX_BATCH_BYTES } from "./log.js";

const FORMAT = 1;
const HEADER_BYTES = 128;
const BYTES_AROUND_EVENT = 4;
const CHUNK_BYTES = MAX_BATCH_BYTES - HEADER_BYTES;

export type Content = Batch["content"];

export interface OpenedBatch {
  readonly position: number;
  readonly previousHash: string;
  readonly hash: string;
  readonly content: Content;
}

export const sha256 = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest();

export const hex = (bytes: Uint8Array): string =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("hex");

/** How many positions a batch takes. */
export function widthOf(content: Content): number {
  if (content.case === "events") return content.value.events.length;
  if (content.case === "payload") return content.value.eventCount;
  return content.case === "chunk" ? 1 : 0;
}

/** The batches that store the events: one, or chunks and then the payload that commits them. */
export function* contentsOf(events: readonly Uint8Array[]): Generator<Content> {
  if (events.length === 0) throw new RangeError("An append needs at least one event");
  let size = 0;
  for (const event of events) size += event.length + BYTES_AROUND_EVENT;
  if (size > MAX_APPEND_BYTES) {
    throw new RangeError(`An append of ${size} bytes is over the limit of ${MAX_APPEND_BYTES}`);
  }
  const list = build(EventListSchema, { events: [...events] });
  if (size <= CHUNK_BYTES) return yield { case: "events", value: list };

  const encoded = encode(EventListSchema, list);
  const chunkHashes: Uint8Array[] = [];
  for (let start = 0; start < encoded.length; start += CHUNK_BYTES) {
    const chunk = encoded.subarray(start, start + CHUNK_BYTES);
    chunkHashes.push(sha256(chunk));
    yield { case: "chunk", value: chunk };
  }
  yield { case: "payload", value: create(PayloadSchema, { chunkHashes, eventCount: events.length }) };
}

/** Encodes the record that would follow `tip`. */
export function seal(tip: Checkpoint, content: Content, nonce: number): { bytes: Uint8Array; hash: string } {
  const message = build(BatchSchema, {
    position: BigInt(tip.position + 1),
    previousHash: Buffer.from(tip.hash, "hex"),
    nonce: BigInt(nonce),
    content,
  });
  const batch = encode(BatchSchema, message);
  const hash = sha256(batch);
  const bytes = encode(RecordSchema, build(RecordSchema, { format: FORMAT, hash, batch }));
  return { bytes, hash: hash.toString("hex") };
}

/** Decodes a record and checks it by itself. A string says what is wrong with it. */
export function unseal(bytes: Uint8Array): OpenedBatch | string {
  try {
    // Callers get plain arrays, whichever kind the store returned.
    const record = fromBinary(RecordSchema, new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length));
    if (record.format > FORMAT) return `the record is in format ${record.format}, which needs a newer Muster`;
    if (record.format !== FORMAT || record.$unknown) return "the record is not a Muster batch";
    const hash = sha256(record.batch);
    if (!hash.equals(record.hash)) return "the batch does not match its hash, so it was altered";
    // The hash does not cover the record's tags, and the decoder ignores their wire types.
    if (Buffer.compare(toBinary(RecordSchema, record), bytes) !== 0)
      return "the record's framing was altered";
    const { position, previousHash, content } = fromBinary(BatchSchema, record.batch);
    if (widthOf(content) === 0) return "the batch holds nothing that this version of Muster knows";
    return { position: Number(position), previousHash: hex(previousHash), hash: hex(hash), content };
  } catch {
    return "the record cannot be decoded, so it was altered or is not a Muster batch";
  }
}
