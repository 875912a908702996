import { appendFileSync, closeSync, openSync, readSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";

const SEGMENT_SUFFIX_LENGTH = 8;
/** Whole segments kept behind the one being written. */
const KEPT_SEGMENTS = 4;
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

/** One stream on disk: files of one size, NAME.aaaaaaaa onwards. Offsets count from its start. */
export class Segments {
  /** The first offset that is kept. */
  start = 0;
  end = 0;

  constructor(
    private readonly dir: string,
    private readonly name: string,
    private readonly segmentBytes: number,
  ) {}

  /** How much of the stream's end is kept, at least. */
  get limitBytes(): number {
    return KEPT_SEGMENTS * this.segmentBytes;
  }

  /** Catches up with the directory's `files`. */
  observe(files: readonly string[]): void {
    const prefix = `${this.name}.`;
    const indexes = files
      .filter((file) => file.startsWith(prefix))
      .map((file) => indexOf(file.slice(prefix.length)));
    if (indexes.length === 0) return;
    const last = indexes.reduce((a, b) => Math.max(a, b));
    this.start = indexes.reduce((a, b) => Math.min(a, b)) * this.segmentBytes;
    this.end = last * this.segmentBytes + statSync(this.#path(last)).size;
  }

  /** Deletes the segments that are too old to keep. A reader at `readTo` may have to go back a little. */
  trim(readTo = Infinity): void {
    const keepFrom = Math.min(this.end - this.limitBytes, readTo - this.segmentBytes);
    for (; this.start + this.segmentBytes <= keepFrom; this.start += this.segmentBytes) {
      rmSync(this.#path(this.start / this.segmentBytes), { force: true });
    }
  }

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
        if (readSync(file, data, offset - from, length, within) < length) {
          throw new Error("some of the output on the node has been cut short");
        }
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
