// Header compression (RFC 7541).
import type { HeaderFields } from "../stream.js";
import { Fault, Violation } from "./frames.js";
import { decodeHuffman } from "./huffman.js";

type Field = readonly [name: string, value: string];

export const MAX_HEADER_BYTES = 64 * 1024;
const MAX_TABLE_BYTES = 4096;
const FIELD_OVERHEAD_BYTES = 32;
const NAME = /^:?[a-z\d!#$%&'*+.^_`|~-]+$/;
const NOT_IN_VALUE = /[\0\r\n]/;

const PSEUDO = new Set([":method", ":scheme", ":authority", ":path"]);
const OF_HTTP1 = new Set(["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"]);

const FIXED: readonly Field[] = [
  [":authority", ""],
  ...["GET", "POST"].map((value): Field => [":method", value]),
  ...["/", "/index.html"].map((value): Field => [":path", value]),
  ...["http", "https"].map((value): Field => [":scheme", value]),
  ...["200", "204", "206", "304", "400", "404", "500"].map((value): Field => [":status", value]),
  ["accept-charset", ""],
  ["accept-encoding", "gzip, deflate"],
  ...`accept-language accept-ranges accept access-control-allow-origin age allow authorization cache-control
    content-disposition content-encoding content-language content-length content-location content-range
    content-type cookie date etag expect expires from host if-match if-modified-since if-none-match if-range
    if-unmodified-since last-modified link location max-forwards proxy-authenticate proxy-authorization range
    referer refresh retry-after server set-cookie strict-transport-security transfer-encoding user-agent vary
    via www-authenticate`
    .split(/\s+/)
    .map((name): Field => [name, ""]),
];

const sizeOf = ([name, value]: Field): number => name.length + value.length + FIELD_OVERHEAD_BYTES;
const damaged = (what: string): Violation => new Violation(Fault.COMPRESSION, `a header block ${what}`);

export const tooManyHeaders = (): Violation =>
  new Violation(Fault.ENHANCE_YOUR_CALM, `a request's headers are larger than ${MAX_HEADER_BYTES} bytes`);

class BlockReader {
  offset = 0;

  constructor(private readonly block: Buffer) {}

  /** It starts in the low `bits` of the next byte. */
  integer(bits: number): number {
    const full = 2 ** bits - 1;
    let value = this.#byte() & full;
    if (value < full) return value;
    for (let scale = 1; scale < 2 ** 28; scale *= 128) {
      const byte = this.#byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw damaged("holds too large a number");
  }

  string(): string {
    const isCoded = (this.block[this.offset] ?? 0) >= 128;
    const [length, start] = [this.integer(7), this.offset];
    this.offset += length;
    if (this.offset > this.block.length) throw damaged("ends inside a field");
    if (isCoded) return decodeHuffman(this.block.subarray(start, this.offset));
    return this.block.toString("latin1", start, this.offset);
  }

  #byte(): number {
    const byte = this.block[this.offset++];
    if (byte === undefined) throw damaged("ends inside a field");
    return byte;
  }
}

/** Reads one connection's header blocks. It must be given them all, since each can change its table. */
export class HeaderDecoder {
  /** The newest first. */
  readonly #table: Field[] = [];
  #tableBytes = 0;
  #maxTableBytes = MAX_TABLE_BYTES;
  /** A client that repeats a call sends the same block again and again. Set only if it left the table alone. */
  #last: { readonly block: Buffer; readonly headers: HeaderFields | undefined } | undefined;

  /** Undefined if the block is sound, and its fields are not. */
  decode(block: Buffer): HeaderFields | undefined {
    if (this.#last?.block.equals(block)) return this.#last.headers;
    const reader = new BlockReader(block);
    const fields: Field[] = [];
    let [bytes, changesTable] = [0, false];
    while (reader.offset < block.length) {
      const lead = block[reader.offset] ?? 0;
      changesTable ||= lead >= 32 && lead < 128;
      if (lead >= 32 && lead < 64) {
        this.#maxTableBytes = reader.integer(5);
        if (fields.length > 0 || this.#maxTableBytes > MAX_TABLE_BYTES)
          throw damaged("resizes its table wrongly");
        this.#evict();
        continue;
      }
      const field = lead >= 128 ? this.#fieldAt(reader.integer(7)) : this.#literal(reader, lead >= 64);
      fields.push(field);
      bytes += sizeOf(field);
      if (bytes > MAX_HEADER_BYTES) throw tooManyHeaders();
    }
    const headers = headersOf(fields);
    this.#last = changesTable ? undefined : { block: Buffer.from(block), headers };
    return headers;
  }

  #literal(reader: BlockReader, isKept: boolean): Field {
    const index = reader.integer(isKept ? 6 : 4);
    const field: Field = [index === 0 ? reader.string() : this.#fieldAt(index)[0], reader.string()];
    if (!isKept) return field;
    this.#table.unshift(field);
    this.#tableBytes += sizeOf(field);
    this.#evict();
    return field;
  }

  #fieldAt(index: number): Field {
    const field = FIXED[index - 1] ?? this.#table[index - 1 - FIXED.length];
    if (!field) throw damaged(`names entry ${index}, which its table does not have`);
    return field;
  }

  #evict(): void {
    while (this.#tableBytes > this.#maxTableBytes) this.#tableBytes -= sizeOf(this.#table.pop() as Field);
  }
}

function isSound(name: string, value: string): boolean {
  if (name === "content-length") return /^\d{1,15}$/.test(value);
  if (name === "te") return value === "trailers";
  return NAME.test(name) && !NOT_IN_VALUE.test(value) && !OF_HTTP1.has(name);
}

function headersOf(fields: readonly Field[]): HeaderFields | undefined {
  const headers: Record<string, string> = Object.create(null);
  let pseudoMayCome = true;
  for (const [name, value] of fields) {
    const earlier = headers[name];
    if (!isSound(name, value) || (earlier !== undefined && name === "content-length")) return undefined;
    if (!name.startsWith(":")) pseudoMayCome = false;
    else if (!pseudoMayCome || earlier !== undefined || !PSEUDO.has(name)) return undefined;
    headers[name] = earlier === undefined ? value : `${earlier}, ${value}`;
  }
  return headers;
}

/** Starts a connection's first block. It says that the server keeps no table, so no setting can shrink it. */
export const NO_TABLE = "\x20";

/** As plain literals. */
export function encodeHeaders(headers: HeaderFields): string {
  let block = "";
  for (const name in headers) {
    const value = headers[name] ?? "";
    block += name === ":status" && value === "200" ? "\x88" : `\0${literal(name)}${literal(value)}`;
  }
  return block;
}

function literal(text: string): string {
  if (text.length < 127) return String.fromCharCode(text.length) + text;
  const bytes = [127];
  let rest = text.length - 127;
  for (; rest > 127; rest >>= 7) bytes.push((rest & 127) | 128);
  return String.fromCharCode(...bytes, rest) + text;
}
