const NEWLINE = 0x0a;
const RETURN = 0x0d;
const HOLD_MS = 2;
/** More than this with no line's end is data, and not a line that is being drawn. */
const LONGEST_HELD_BYTES = 4096;
const NOTHING: Buffer = Buffer.alloc(0);

/** Where the unfinished line begins: after the last newline, or at the return that starts to redraw a line. */
function unfinishedFrom(data: Buffer): number {
  if (data.at(-1) === RETURN) return data.length;
  const from = Math.max(data.lastIndexOf(NEWLINE) + 1, data.lastIndexOf(RETURN));
  return data.length - from > LONGEST_HELD_BYTES ? data.length : from;
}

/**
 * Merges two pipes in the order in which they are read. The kernel does not say which of two writes came first
 * if both are waiting, so an unfinished line is held for a moment and the other stream's whole lines go before it.
 * That is the order in which a progress bar makes way for a message.
 */
export class Interleaver {
  readonly #held = new Map<boolean, Buffer>();
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly emit: (data: Buffer, stderr: boolean) => void) {}

  push(chunk: Buffer, stderr: boolean): void {
    const held = this.#held.get(stderr) ?? NOTHING;
    const data = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    const from = unfinishedFrom(data);
    if (from > 0) {
      this.#held.delete(stderr);
      this.emit(data.subarray(0, from), stderr);
    }
    if (from === data.length) return;
    this.#held.set(stderr, data.subarray(from));
    this.#timer ??= setTimeout(() => this.flush(), HOLD_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [stderr, data] of this.#held) this.emit(data, stderr);
    this.#held.clear();
  }
}
