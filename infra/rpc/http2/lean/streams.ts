import { MAX_STREAMS_PER_CONNECTION } from "../side.js";
import { Fault, Violation } from "./frames.js";
import type { LeanStream } from "./stream.js";

/** One connection's open streams, and as much of the closed ones' past as tells a late frame from a wrong one. */
export class Streams {
  count = 0;
  lastId = 0;
  /** Not a Map, for the reason that `OpenCalls` gives. */
  readonly #open: Record<number, LeanStream> = {};
  /** Those that the server has reset, whose clients may not have heard yet. */
  #reset: Set<number> | undefined;
  /** Up to this id, any closed stream may have been reset. */
  #forgottenId = 0;
  /** The ids between these two were never used. Only the latest gap is kept. */
  #gap: readonly [number, number] = [0, 0];

  all(): LeanStream[] {
    return Object.values(this.#open);
  }

  add(id: number, stream: LeanStream): void {
    if (id > this.lastId + 2) this.#gap = [this.lastId, id];
    this.lastId = id;
    this.#open[id] = stream;
    this.count++;
  }

  remove(id: number, wasReset: boolean): void {
    delete this.#open[id];
    this.count--;
    if (!wasReset) return;
    this.#reset ??= new Set();
    if (this.#reset.add(id).size <= MAX_STREAMS_PER_CONNECTION) return;
    this.#reset.clear();
    this.#forgottenId = this.lastId;
  }

  /** Undefined if it has closed. */
  find(id: number): LeanStream | undefined {
    if (id > this.lastId || id % 2 === 0)
      throw new Violation(Fault.PROTOCOL, `stream ${id} has not been opened`);
    return this.#open[id];
  }

  /** For a frame of a request. Undefined if the frame has crossed the server's reset, and is to be dropped. */
  receiving(id: number): LeanStream | undefined {
    const stream = this.find(id);
    if (stream || id <= this.#forgottenId || this.#reset?.has(id)) return stream;
    if (id > this.#gap[0] && id < this.#gap[1])
      throw new Violation(Fault.PROTOCOL, `stream ${id} comes after stream ${this.#gap[1]}`);
    throw new Violation(Fault.STREAM_CLOSED, `stream ${id} has ended`);
  }
}
