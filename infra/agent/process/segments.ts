import { appendFileSync, closeSync, openSync, readSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";

export const SEGMENT_SUFFIX_LENGTH = 8;
/** Whole segments kept behind the one being written. */
export const KEPT_SEGMENTS = 4;
const DEFAULT_LIMIT_BYTES = 64 * 2 ** 20;

export function segmentBytesFor(limitBytes = DEFAULT_LIMIT_BYTES): number {
  return Math.ceil(limitBytes / KEPT_SEGMENTS);
}

const LETTERS = "abcdefghijklmnopqrstuvwxyz";

function suffixOf(index: number): string {
  const digits = index.toString(LETTERS.length).padStart(SEGMENT_SUFFIX_LENGTH, "0");
  return [...digits].map((digit) => LETTERS[Number.parseInt(digit, LETTERS.length)]).join("");
}

function indexOf(suffix: string): number {
  return [...suffix].reduce((index, letter) => index * LETTERS.length + LETTERS.indexOf(letter), 0);
}

/** One stream as `split` writes it: files of one size, NAME.aaaaaaaa onwards. Offsets count from its start. */
export class Segments {
  /** The first offset that is kept. */
  start = 0;
  end = 0;
  writtenMs = 0;

  constructor(
    private readonly dir: string,
    private readonly name: string,
    private readonly segmentBytes: number,
  ) {}

  /** Catches up with the directory's `files`, and deletes the segments that are too old to keep. */
  observe(files: readonly string[]): void {
    const prefix = `${this.name}.`;
    const indexes = files
      .filter((file) => file.startsWith(prefix))
      .map((file) => indexOf(file.slice(prefix.length)));
    const last = indexes.reduce((a, b) => Math.max(a, b), -1);
    const stats = last < 0 ? undefined : statSync(this.#path(last), { throwIfNoEntry: false });
    if (!stats) return;
    let first = last;
    for (const index of indexes) {
      if (index < last - KEPT_SEGMENTS) rmSync(this.#path(index), { force: true });
      else first = Math.min(first, index);
    }
    this.start = first * this.segmentBytes;
    this.end = last * this.segmentBytes + stats.size;
    this.writtenMs = stats.mtimeMs;
  }

  /** Does the work of `split`, for output that the agent fetches itself. */
  append(data: Buffer): void {
    for (let done = 0; done < data.length; ) {
      const piece = data.subarray(done, done + this.segmentBytes - (this.end % this.segmentBytes));
      appendFileSync(this.#path(Math.floor(this.end / this.segmentBytes)), piece);
      this.end += piece.length;
      done += piece.length;
    }
  }

  read(from: number, to: number): Buffer {
    const data = Buffer.alloc(to - from);
    for (let offset = from; offset < to; ) {
      const within = offset % this.segmentBytes;
      const length = Math.min(to - offset, this.segmentBytes - within);
      const file = openSync(this.#path(Math.floor(offset / this.segmentBytes)), "r");
      try {
        readSync(file, data, offset - from, length, within);
      } finally {
        closeSync(file);
      }
      offset += length;
    }
    return data;
  }

  #path(index: number): string {
    return join(this.dir, `${this.name}.${suffixOf(index)}`);
  }
}
