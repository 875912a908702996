const NEWLINE = 0x0a;
const RETURN = 0x0d;
/** How a progress bar ends the blanks that erase it. */
const ERASED = Buffer.from(" \r");
const HOLD_MS = 2;
/** More than this with no line's end is data, and not a line that is being drawn. */
const LONGEST_HELD_BYTES = 4096;
const NOTHING: Buffer = Buffer.alloc(0);

/** Where the unfinished line begins: after the last newline or erasure, or at the return that starts a redraw. */
function unfinishedFrom(data: Buffer): number {
  const lineStart = data.lastIndexOf(NEWLINE) + 1;
  const line = data.subarray(lineStart);
  const erasedAt = line.lastIndexOf(ERASED);
  if (erasedAt < 0 && line.at(-1) === RETURN) return data.length;
  const from = lineStart + (erasedAt < 0 ? Math.max(0, line.lastIndexOf(RETURN)) : erasedAt + ERASED.length);
  return data.length - from > LONGEST_HELD_BYTES ? data.length : from;
}

/**
 * Merges two pipes in the order in which they are read. The kernel does not say which of two writes came first
 * if both are waiting. A progress bar makes way for a message in a known order, so that order is taken: an erased
 * line, then the other stream's whole lines, and last an unfinished line, which is held for a moment.
 */
export class Interleaver {
  readonly #held = new Map<boolean, Buffer>();
  /** Read in this turn of the event loop. */
  readonly #whole: [data: Buffer, stderr: boolean][] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly emit: (data: Buffer, stderr: boolean) => void) {}

  push(chunk: Buffer, stderr: boolean): void {
    const held = this.#held.get(stderr) ?? NOTHING;
    const data = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    const from = unfinishedFrom(data);
    if (from > 0) {
      this.#held.delete(stderr);
      const whole = data.subarray(0, from);
      const goesFirst =
        whole.subarray(-ERASED.length).equals(ERASED) && this.#whole.every(([, other]) => other !== stderr);
      if (this.#whole[goesFirst ? "unshift" : "push"]([whole, stderr]) === 1)
        setImmediate(() => this.#emitWhole());
    }
    if (from === data.length) return;
    this.#held.set(stderr, data.subarray(from));
    // The pipes are read once more first, in case this process was not running meanwhile.
    this.#timer ??= setTimeout(() => setImmediate(() => this.flush()), HOLD_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#emitWhole();
    for (const [stderr, data] of this.#held) this.emit(data, stderr);
    this.#held.clear();
  }

  #emitWhole(): void {
    for (const [data, stderr] of this.#whole.splice(0)) this.emit(data, stderr);
  }
}
