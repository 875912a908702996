import { gunzipSync } from "node:zlib";
import type { DescMessage } from "@bufbuild/protobuf";
import { quoted, Refusal } from "../../../domain/refusal.js";
import type { Call } from "./call.js";
import type { GuardChain } from "./chain.js";
import { checkBinaryShape, checkJsonShape } from "./shape.js";

export const ENVELOPE_HEAD_BYTES = 5;
const COMPRESSED_FLAG = 1;
/** Joining the chunks of a larger message at its end would hold up other calls. */
const GATHERED_BYTES = 8 * 2 ** 20;

export interface BodyFormat {
  readonly maxBytes: number;
  /** As the request's headers name it. */
  readonly encoding: string | undefined;
  /** The message type of a binary body; otherwise it is JSON. */
  readonly binary: DescMessage | undefined;
}

/** Turns a call's body into messages that are within every limit, decompressed and safe to decode. */
export class Intake {
  #chunks: Uint8Array[] = [];
  #size = 0;
  /** Where a large message is gathered, once enough of it has come to vouch for its length. */
  #room: Buffer | undefined;
  /** How much must have come before the next envelope is worth another look. */
  #wanted = ENVELOPE_HEAD_BYTES;

  constructor(
    private readonly guards: GuardChain,
    private readonly call: Call,
    private readonly format: BodyFormat,
  ) {}

  /** For a body that is one bare message. */
  async whole(body: AsyncIterable<Uint8Array>): Promise<Buffer> {
    this.#checkSize(Number(this.call.head.headers["content-length"] ?? 0));
    for await (const chunk of body) {
      this.#checkSize(this.#size + chunk.length);
      this.#add(chunk);
    }
    const { encoding = "identity" } = this.format;
    return this.#unpack(this.#joined(), encoding !== "identity");
  }

  /** For a body of gRPC envelopes: takes its next bytes, and yields the messages that they complete. */
  *push(chunk: Uint8Array): Generator<Buffer> {
    this.#add(chunk);
    for (let message = this.#next(); message; message = this.#next()) yield message;
  }

  end(): void {
    if (this.#size > 0) throw new Refusal("invalid", "the request ends inside a message");
  }

  /** For a stream of requests: stops counting the messages that its handler has taken. */
  settle(): void {
    this.guards.meter.drop(this.call);
    this.guards.meter.hold(this.call, this.#size);
  }

  #next(): Buffer | undefined {
    if (this.#size < this.#wanted) return undefined;
    const all = this.#joined();
    const length = all.readUInt32BE(1);
    this.#checkSize(length);
    this.#wanted = ENVELOPE_HEAD_BYTES + length;
    if (this.#size < this.#wanted) return undefined;
    const message = all.subarray(ENVELOPE_HEAD_BYTES, this.#wanted);
    this.#size -= this.#wanted;
    this.#chunks = this.#size > 0 ? [all.subarray(this.#wanted)] : [];
    this.#wanted = ENVELOPE_HEAD_BYTES;
    this.#room = undefined;
    return this.#unpack(message, (all.readUInt8() & COMPRESSED_FLAG) !== 0);
  }

  #add(chunk: Uint8Array): void {
    this.guards.meter.hold(this.call, chunk.length);
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#wanted < GATHERED_BYTES || this.#size < this.#wanted / 8 || this.#size > this.#wanted) return;
    this.#room ??= Buffer.allocUnsafeSlow(this.#wanted);
    let offset = 0;
    for (const each of this.#chunks) {
      if (each.buffer !== this.#room.buffer) this.#room.set(each, offset);
      offset += each.length;
    }
    this.#chunks = [this.#room.subarray(0, offset)];
  }

  #joined(): Buffer {
    const first = this.#chunks[0];
    if (this.#chunks.length === 1 && Buffer.isBuffer(first)) return first;
    const all = Buffer.concat(this.#chunks);
    this.#chunks = [all];
    return all;
  }

  #checkSize(bytes: number): void {
    if (bytes > this.format.maxBytes) throw this.#tooLarge("");
  }

  #tooLarge(when: string): Refusal {
    return new Refusal("exhausted", `the request is larger than ${this.format.maxBytes} bytes${when}`);
  }

  #unpack(sent: Buffer, compressed: boolean): Buffer {
    const bytes = compressed && sent.length > 0 ? this.#decompress(sent) : sent;
    if (this.format.binary) checkBinaryShape(this.format.binary, bytes, this.guards.limits);
    else checkJsonShape(bytes, this.guards.limits);
    return bytes;
  }

  /** Synchronous, so that only one message at a time is expanded before it has been counted. */
  #decompress(sent: Buffer): Buffer {
    const { encoding = "identity", maxBytes } = this.format;
    if (encoding === "identity") throw new Refusal("invalid", "a compressed message came with no encoding");
    if (encoding !== "gzip") throw new Refusal("unimplemented", `use gzip, not ${quoted(encoding)}`);
    let bytes: Buffer;
    try {
      bytes = gunzipSync(sent, { maxOutputLength: maxBytes });
    } catch (error) {
      if (error instanceof RangeError) throw this.#tooLarge(" once decompressed");
      throw new Refusal("invalid", `the request is not valid gzip: ${(error as Error).message}`);
    }
    this.guards.meter.hold(this.call, bytes.length);
    return bytes;
  }
}
