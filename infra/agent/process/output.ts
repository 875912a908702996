import { readdirSync } from "node:fs";
import { join } from "node:path";
import { MAX_OUTPUT_PAGE_BYTES, type OutputPage } from "../executor.js";
import { readJson, replaceJson } from "../files.js";
import { lastLines, MAX_TAIL_BYTES } from "../tail.js";
import { Segments } from "./segments.js";

const MAX_MARKS = 4096;
const MAX_CHUNKS = 512;
/** A cursor holds the low 32 bits of each stream's offset, which is enough while less than that is kept. */
const WRAP = 2 ** 32;

/** Standard output up to one offset, then standard error up to another. */
type Mark = [out: number, err: number];

/** A pod's two streams on disk, merged in the order in which the agent saw them grow. */
export class Output {
  readonly #streams: [out: Segments, err: Segments];
  #marks: Mark[];

  constructor(
    private readonly dir: string,
    segmentBytes: number,
  ) {
    this.#streams = [new Segments(dir, "out", segmentBytes), new Segments(dir, "err", segmentBytes)];
    this.#marks = [];
  }

  /** For a directory that has been written to before. */
  static reopen(dir: string, segmentBytes: number): Output {
    const output = new Output(dir, segmentBytes);
    output.#marks = readJson<Mark[]>(join(dir, "order")) ?? [];
    output.observe();
    return output;
  }

  /** Catches up with the disk, and says whether there is more. */
  observe(): boolean {
    const files = readdirSync(this.dir);
    const [out, err] = this.#streams;
    for (const stream of this.#streams) stream.observe(files);
    const [seenOut, seenErr] = this.#marks.at(-1) ?? [0, 0];
    if (out.end <= seenOut && err.end <= seenErr) return false;
    if (err.end > seenErr && err.writtenMs < out.writtenMs) this.#mark([seenOut, err.end]);
    this.#mark([out.end, err.end]);
    return true;
  }

  append(data: Buffer, stderr = false): void {
    this.#streams[stderr ? 1 : 0].append(data);
    this.observe();
  }

  /** Without this, a reopened output gives each stream whole. */
  saveOrder(): void {
    if (this.#marks.length > 1) replaceJson(join(this.dir, "order"), this.#marks);
  }

  /** `ended` says that nothing more will be written. */
  read(cursor: bigint, ended: boolean): OutputPage {
    const [out, err] = this.#streams;
    const asked: Mark = [offsetIn(out, cursor, cursor >> 32n), offsetIn(err, cursor, cursor)];
    const at: Mark = [Math.max(asked[0], out.start), Math.max(asked[1], err.start)];
    const truncated = at[0] > asked[0] || at[1] > asked[1];
    const chunks: OutputPage["chunks"] = [];
    let room = MAX_OUTPUT_PAGE_BYTES;
    for (const mark of this.#marks) {
      for (const side of [0, 1] as const) {
        const to = Math.min(mark[side], this.#streams[side].end, at[side] + room);
        if (to <= at[side] || chunks.length === MAX_CHUNKS) continue;
        chunks.push({ data: this.#streams[side].read(at[side], to), stderr: side === 1 });
        room -= to - at[side];
        at[side] = to;
      }
    }
    const complete = ended && at[0] === out.end && at[1] === err.end;
    return { chunks, truncated, complete, cursor: (BigInt(at[0] % WRAP) << 32n) | BigInt(at[1] % WRAP) };
  }

  tail(): string {
    const pieces: Buffer[] = [];
    // One byte more than fits shows whether the first line is whole.
    let room = MAX_TAIL_BYTES + 1;
    for (let index = this.#marks.length - 1; index >= 0 && room > 0; index--) {
      for (const side of [1, 0] as const) {
        const stream = this.#streams[side];
        const to = Math.min(this.#marks[index]?.[side] ?? 0, stream.end);
        const from = Math.max(this.#marks[index - 1]?.[side] ?? 0, stream.start, to - room);
        if (from >= to) continue;
        pieces.unshift(stream.read(from, to));
        room -= to - from;
      }
    }
    return lastLines(Buffer.concat(pieces));
  }

  #mark(mark: Mark): void {
    const last = this.#marks.at(-1);
    const lastHasNoStderr = last?.[1] === (this.#marks.at(-2)?.[1] ?? 0);
    if (last && (last[0] === mark[0] || lastHasNoStderr)) this.#marks.pop();
    this.#marks.push(mark);
    // Older output is ordered more coarsely.
    if (this.#marks.length > MAX_MARKS) {
      this.#marks = this.#marks.filter((_, index) => index % 2 === 1 || index >= MAX_MARKS / 2);
    }
  }
}

function offsetIn({ end }: Segments, cursor: bigint, bits: bigint): number {
  if (cursor === 0n) return 0;
  return Math.max(0, end - Number(BigInt.asUintN(32, BigInt(end) - bits)));
}
