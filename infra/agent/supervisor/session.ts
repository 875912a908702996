// The node's end of a session. Calls and replies are JSON, with data in base64, since they pass through a
// supervisor's socket.
import { EventEmitter, once } from "node:events";
import type { Readable, Writable } from "node:stream";

/** A reader that has left this much unconfirmed makes the process wait. */
const WINDOW_BYTES = 2 ** 20;
const PAGE_BYTES = 2 ** 18;
const PATIENCE_MS = 10_000;

export interface Size {
  readonly columns: number;
  readonly rows: number;
}

export interface End {
  readonly exitCode: number;
  readonly message?: string;
}

/** What a session leads to: a process, a connection or a pod's input. */
export interface Line {
  readonly input?: Writable | undefined;
  readonly stdout?: Readable;
  readonly stderr?: Readable;
  /** Resolves after the last of the output. It never rejects. */
  readonly ended: Promise<End>;
  /** Only a terminal has it. */
  readonly resize?: ((size: Size) => void) | undefined;
  signal?(name: NodeJS.Signals): void;
  /** Its client is still there. */
  heard?(): void;
  /** Its client has gone for good. The line may have ended already. */
  hangUp(): void;
}

export interface Write {
  readonly kind: "write";
  readonly offset: number;
  readonly data: string;
  readonly eof: boolean;
  readonly readOffset: number;
  readonly resize?: Size | undefined;
  readonly signal?: string;
}

export type SessionCall = Write | { kind: "read"; offset: number } | { kind: "close" };

export interface SessionReply {
  readonly chunks?: { readonly data: string; readonly stderr: boolean }[];
  readonly end?: End | undefined;
  readonly offset?: number;
  readonly inputClosed?: boolean;
}

interface Chunk {
  readonly offset: number;
  readonly data: Buffer;
  readonly stderr: boolean;
}

/** Keeps a line's output until the reader confirms it, and takes each byte of input once. */
export class Session {
  readonly #chunks: Chunk[] = [];
  readonly #news = new EventEmitter().setMaxListeners(0);
  #produced = 0;
  #confirmed = 0;
  #taken = 0;
  #end: End | undefined;
  #isClosed = false;

  constructor(readonly line: Line) {
    line.stdout?.on("data", (data: Buffer) => this.#keep(data, false));
    line.stderr?.on("data", (data: Buffer) => this.#keep(data, true));
    line.input?.on("drain", this.#noteRoom).on("close", this.#noteRoom);
    void line.ended.then((end) => {
      this.#end = end;
      this.#news.emit("output");
    });
  }

  async read(offset: number): Promise<SessionReply> {
    if (offset === this.#produced && !this.#end) await this.#until("output");
    if (offset < this.#confirmed || offset > this.#produced)
      throw new Error(`the session has its output from byte ${this.#confirmed} to ${this.#produced}`);
    let index = this.#chunks.length;
    while (index > 0 && (this.#chunks[index]?.offset ?? this.#produced) > offset) index--;
    const runs: { parts: Buffer[]; stderr: boolean }[] = [];
    let next = offset;
    for (; next < this.#produced && next < offset + PAGE_BYTES; index++) {
      const chunk = this.#chunks[index] as Chunk;
      const part = chunk.data.subarray(next - chunk.offset, offset + PAGE_BYTES - chunk.offset);
      const run = runs.at(-1);
      if (run?.stderr === chunk.stderr) run.parts.push(part);
      else runs.push({ parts: [part], stderr: chunk.stderr });
      next += part.length;
    }
    const chunks = runs.map(({ parts, stderr }) => ({
      data: Buffer.concat(parts).toString("base64"),
      stderr,
    }));
    return { chunks, end: next === this.#produced ? this.#end : undefined };
  }

  async write({ offset, data, eof, readOffset, resize, signal }: Write): Promise<SessionReply> {
    const { line } = this;
    const { input } = line;
    if (readOffset > this.#produced) throw new Error(`the session has had ${this.#produced} bytes of output`);
    if (input?.writable && offset > this.#taken)
      throw new Error(`the session has had ${this.#taken} bytes of input`);
    this.#confirm(readOffset);
    if (resize) line.resize?.(resize);
    if (signal && !line.signal) throw new Error("this session takes no signals");
    if (signal) line.signal?.(signal as NodeJS.Signals);
    if (data !== "" && input?.writableNeedDrain) await this.#until("room");
    if (input?.writable && !this.#isClosed && (data === "" || !input.writableNeedDrain)) {
      const fresh = Buffer.from(data, "base64").subarray(this.#taken - offset);
      this.#taken += fresh.length;
      if (fresh.length > 0) input.write(fresh);
      // A terminal has no end of input, but Ctrl-D.
      if (eof && !line.resize) input.end();
    }
    return { offset: this.#taken, inputClosed: !input?.writable };
  }

  close(): void {
    this.#isClosed = true;
    this.#confirm(this.#produced);
    this.line.input?.off("drain", this.#noteRoom).off("close", this.#noteRoom);
    this.line.hangUp();
  }

  readonly #noteRoom = (): void => void this.#news.emit("room");

  #keep(data: Buffer, stderr: boolean): void {
    if (this.#isClosed || data.length === 0) return;
    this.#chunks.push({ offset: this.#produced, data, stderr });
    this.#produced += data.length;
    this.#pace();
    this.#news.emit("output");
  }

  #confirm(offset: number): void {
    this.#confirmed = Math.max(this.#confirmed, offset);
    const kept = this.#chunks.findIndex((chunk) => chunk.offset + chunk.data.length > this.#confirmed);
    this.#chunks.splice(0, kept < 0 ? this.#chunks.length : kept);
    this.#pace();
  }

  #pace(): void {
    const step = this.#produced - this.#confirmed >= WINDOW_BYTES ? "pause" : "resume";
    this.line.stdout?.[step]();
    this.line.stderr?.[step]();
  }

  async #until(news: "output" | "room"): Promise<void> {
    const timer = setTimeout(() => this.#news.emit(news), PATIENCE_MS).unref();
    await once(this.#news, news);
    clearTimeout(timer);
  }
}
