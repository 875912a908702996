import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { OutputPage } from "../executor.js";
import { readJson } from "../files.js";
import { lastLines, MAX_TAIL_BYTES } from "../tail.js";
import { Segments } from "./segments.js";

const MAX_PAGE_BYTES = 256 * 1024;
const MAX_CHUNKS = 512;
const MARK_BYTES = 16;
const NEWLINE = 0x0a;
/** A cursor holds the low 32 bits of each stream's offset, which is enough while less than that is kept. */
const WRAP = 2 ** 32;
/** Stands for offsets whose low bits are all zero, since the cursor 0 means the start. */
const WRAPPED = 2n ** 64n - 1n;

/** Standard output up to one offset, then standard error up to another. */
type Mark = [out: number, err: number];
type Side = 0 | 1;

/** A pod's two streams on disk, and a third, `turns`, with a mark for each change from one to the other. */
export class Output {
  readonly #streams: [out: Segments, err: Segments];
  readonly #turns: Segments;
  /** 0.1.0 kept its marks in the file `order`. */
  #earlier: Mark[] = [];
  #lastSide: Side | undefined;
  #held: Mark | undefined;

  constructor(
    private readonly dir: string,
    segmentBytes: number,
  ) {
    this.#streams = [new Segments(dir, "out", segmentBytes), new Segments(dir, "err", segmentBytes)];
    this.#turns = new Segments(dir, "turns", segmentBytes);
  }

  /** For a directory that has been written to before, or that another process is writing to. */
  static reopen(dir: string, segmentBytes: number): Output {
    const output = new Output(dir, segmentBytes);
    const files = readdirSync(dir);
    if (files.includes("order")) output.#earlier = readJson<Mark[]>(join(dir, "order")) ?? [];
    for (const stream of output.#streams) stream.observe(files);
    // A mark is written before the bytes that follow it, so it is looked for after them.
    output.#turns.observe(readdirSync(dir));
    return output;
  }

  /** The reader that is held for has more than the limit to catch up with. */
  get isReaderBehind(): boolean {
    return this.#streams.some(({ end, limitBytes }, side) => end - (this.#held?.[side] ?? end) > limitBytes);
  }

  append(data: Buffer, stderr = false): void {
    const side = stderr ? 1 : 0;
    if (side !== this.#lastSide && this.#size > 0) this.#mark();
    this.#lastSide = side;
    this.#streams[side].append(data);
    this.#streams[side].trim(this.#held?.[side]);
  }

  /** Keeps all that follows the cursor, whatever the limit. */
  holdFrom(cursor: bigint | undefined): void {
    this.#held = cursor === undefined ? undefined : this.#markOf(cursor);
  }

  hasMoreThan(cursor: bigint): boolean {
    const [out, err] = this.#markOf(cursor);
    return out + err < this.#size;
  }

  /** Orders and trims what the wrapper of 0.1.0 has written, and says whether there is more. */
  follow(): boolean {
    const seen = this.#size;
    try {
      const files = readdirSync(this.dir);
      for (const stream of [...this.#streams, this.#turns]) stream.observe(files);
      for (const stream of this.#streams) stream.trim();
      if (this.#size > seen) this.#mark();
    } catch {
      // The streams can be read without their order.
    }
    return this.#size > seen;
  }

  /** `ended` says that nothing more will be written. */
  read(cursor: bigint, ended: boolean): OutputPage {
    const [out, err] = this.#streams;
    const asked = this.#markOf(cursor);
    const at: Mark = [Math.max(asked[0], out.start), Math.max(asked[1], err.start)];
    const truncated = at[0] > asked[0] || at[1] > asked[1];
    const chunks: OutputPage["chunks"] = [];
    let room = MAX_PAGE_BYTES;
    for (const [side, upTo] of this.#turnsFrom(at)) {
      const to = Math.min(upTo, this.#streams[side].end, at[side] + room);
      if (to > at[side]) {
        chunks.push({ data: this.#streams[side].read(at[side], to), stderr: side === 1 });
        room -= to - at[side];
        at[side] = to;
      }
      if (to < upTo || chunks.length === MAX_CHUNKS) break;
    }
    const complete = ended && at[0] === out.end && at[1] === err.end;
    return { chunks, truncated, complete, cursor: cursorOf(at) };
  }

  /** The cursor of the last so many lines. */
  cursorOfLast(lines: number): bigint {
    const at = this.#markAt(this.#markCount);
    // The newline that ends the output starts no line.
    let [wanted, isLast] = [lines, true];
    for (const [side, from, data] of lines > 0 ? this.#backwards(MAX_PAGE_BYTES) : []) {
      let index = data.length - (isLast ? 1 : 0);
      isLast = false;
      while (wanted > 0 && index > 0) if (data[--index] === NEWLINE) wanted--;
      at[side] = wanted === 0 ? from + index + 1 : from;
      if (wanted === 0) break;
    }
    return cursorOf(at);
  }

  tail(): string {
    let bytes: Buffer = Buffer.alloc(0);
    // One byte more than fits shows whether the first line is whole.
    for (const [, , data] of this.#backwards(MAX_TAIL_BYTES + 1)) {
      bytes = Buffer.concat([data, bytes]).subarray(-MAX_TAIL_BYTES - 1);
      if (bytes.length > MAX_TAIL_BYTES) break;
    }
    return lastLines(bytes);
  }

  get #size(): number {
    return this.#streams[0].end + this.#streams[1].end;
  }

  get #markCount(): number {
    const { start, end } = this.#turns;
    return this.#earlier.length + Math.max(0, Math.floor(end / MARK_BYTES) - Math.ceil(start / MARK_BYTES));
  }

  /** The marks that are kept, oldest first, followed by the streams' ends. */
  #markAt(index: number): Mark {
    if (index < this.#earlier.length) return this.#earlier[index] ?? [0, 0];
    if (index >= this.#markCount) return [this.#streams[0].end, this.#streams[1].end];
    const offset = (Math.ceil(this.#turns.start / MARK_BYTES) + index - this.#earlier.length) * MARK_BYTES;
    const bytes = this.#turns.read(offset, offset + MARK_BYTES);
    return [bytes.readDoubleLE(0), bytes.readDoubleLE(8)];
  }

  #mark(): void {
    const bytes = Buffer.alloc(MARK_BYTES);
    for (const [side, { end }] of this.#streams.entries()) bytes.writeDoubleLE(end, 8 * side);
    this.#turns.append(bytes);
    this.#turns.trim();
  }

  *#turnsFrom(at: Mark): Generator<[side: Side, upTo: number]> {
    let [low, high] = [0, this.#markCount];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const [out, err] = this.#markAt(middle);
      if (out > at[0] || err > at[1]) high = middle;
      else low = middle + 1;
    }
    for (let index = low; index <= this.#markCount; index++) {
      const [out, err] = this.#markAt(index);
      yield [0, out];
      yield [1, err];
    }
  }

  /** What is kept, from the end, in pieces of at most `pieceBytes`. */
  *#backwards(pieceBytes: number): Generator<[side: Side, from: number, data: Buffer]> {
    const at = this.#markAt(this.#markCount);
    for (let index = this.#markCount - 1; index >= -1; index--) {
      const mark = this.#markAt(index);
      for (const side of [1, 0] as const) {
        const stream = this.#streams[side];
        while (at[side] > Math.max(mark[side], stream.start)) {
          const from = Math.max(mark[side], stream.start, at[side] - pieceBytes);
          yield [side, from, stream.read(from, at[side])];
          at[side] = from;
        }
      }
    }
  }

  #markOf(cursor: bigint): Mark {
    if (cursor === 0n) return [0, 0];
    const bits = cursor === WRAPPED ? 0n : cursor;
    return [offsetIn(this.#streams[0], bits >> 32n), offsetIn(this.#streams[1], bits)];
  }
}

function cursorOf([out, err]: Mark): bigint {
  const bits = (BigInt(out % WRAP) << 32n) | BigInt(err % WRAP);
  return bits === 0n && out + err > 0 ? WRAPPED : bits;
}

function offsetIn({ end }: Segments, bits: bigint): number {
  return Math.max(0, end - Number(BigInt.asUintN(32, BigInt(end) - bits)));
}
