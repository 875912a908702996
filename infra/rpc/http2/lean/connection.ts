import type { Socket } from "node:net";
import {
  CONNECTION_WINDOW_BYTES,
  MAX_STREAMS_PER_CONNECTION,
  MAX_UNANSWERED_PINGS,
  STREAM_WINDOW_BYTES,
} from "../side.js";
import type { CallStream, HeaderFields } from "../stream.js";
import {
  checkHead,
  contentOf,
  Fault,
  FIRST_WINDOW_BYTES,
  Flag,
  FRAME_HEAD_BYTES,
  Frame,
  frame,
  MAX_FRAME_BYTES,
  PREFACE,
  Setting,
  settingsFrame,
  uint32,
  Violation,
} from "./frames.js";
import { HeaderDecoder, MAX_HEADER_BYTES, tooManyHeaders } from "./hpack.js";
import { Output, widened } from "./output.js";
import { LeanStream } from "./stream.js";

export type OnCall = (stream: CallStream, headers: HeaderFields) => void;

const GREETING =
  settingsFrame([
    [Setting.MAX_CONCURRENT_STREAMS, MAX_STREAMS_PER_CONNECTION],
    [Setting.INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES],
    [Setting.MAX_HEADER_LIST_SIZE, MAX_HEADER_BYTES],
  ]) + frame(Frame.WINDOW_UPDATE, 0, 0, uint32(CONNECTION_WINDOW_BYTES - FIRST_WINDOW_BYTES));

const SETTING_BYTES = 6;
const PRIORITY_BYTES = 5;
/** Leaves out the reserved bit of an id or an increment. */
const LOW_31_BITS = 0x7fffffff;

/** A header block that goes on in the next frame. */
interface OpenBlock {
  readonly id: number;
  readonly flags: number;
  readonly parts: Buffer[];
  bytes: number;
}

/** Reads one client's frames. */
export class Connection {
  /** Not a Map, for the reason that `OpenCalls` gives. */
  readonly #streams: Record<number, LeanStream> = {};
  #streamCount = 0;
  readonly #decoder = new HeaderDecoder();
  readonly #output: Output;
  #phase: "preface" | "open" | "leaving" | "over" = "preface";
  /** The start of a frame whose end has not come. */
  #unread: Buffer | undefined;
  #block: OpenBlock | undefined;
  #lastId = 0;
  #firstStreamWindow = FIRST_WINDOW_BYTES;
  #unansweredPings = 0;

  constructor(
    private readonly socket: Socket,
    private readonly onCall: OnCall,
  ) {
    this.#output = new Output(socket, GREETING);
    const drop = (): void => void socket.destroy();
    socket.on("data", (chunk: Buffer) => this.#take(chunk));
    socket.on("end", drop).on("error", drop);
    socket.on("close", () => this.#closeStreams());
  }

  /** Call at intervals. Any frame counts as an answer. */
  ping(): void {
    if (++this.#unansweredPings > MAX_UNANSWERED_PINGS) this.socket.destroy();
    else if (this.#phase !== "over") this.#output.send(frame(Frame.PING, 0, 0, "\0".repeat(8)));
  }

  goAway(fault: number = Fault.NONE, why = ""): void {
    if (this.#phase === "over") return;
    this.#output.send(frame(Frame.GOAWAY, 0, 0, uint32(this.#lastId) + uint32(fault) + why));
    this.#phase = "leaving";
    if (fault !== Fault.NONE || this.#streamCount === 0) this.#end();
  }

  #end(): void {
    this.#closeStreams();
    this.#output.end();
  }

  #closeStreams(): void {
    this.#phase = "over";
    for (const stream of Object.values(this.#streams)) stream.close();
  }

  readonly #forget = (id: number): void => {
    if (!this.#streams[id]) return;
    delete this.#streams[id];
    this.#streamCount--;
    if (this.#phase === "leaving" && this.#streamCount === 0) this.#end();
  };

  #take(chunk: Buffer): void {
    if (this.#phase === "over") return;
    const data = this.#unread ? Buffer.concat([this.#unread, chunk]) : chunk;
    try {
      const used = this.#readFrames(data);
      this.#unread = used < data.length ? data.subarray(used) : undefined;
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
      this.goAway(error.fault, error.message);
    }
  }

  /** Gives the number of bytes that it has used. */
  #readFrames(data: Buffer): number {
    let at = 0;
    if (this.#phase === "preface") {
      if (!PREFACE.startsWith(data.toString("latin1", 0, PREFACE.length)))
        throw new Violation(Fault.PROTOCOL, "this port takes gRPC over cleartext HTTP/2");
      if (data.length < PREFACE.length) return 0;
      at = PREFACE.length;
      this.#phase = "open";
    }
    while (at + FRAME_HEAD_BYTES <= data.length && this.#phase !== "over") {
      const [length, type] = [data.readUIntBE(at, 3), data[at + 3] ?? 0];
      const id = data.readInt32BE(at + 5) & LOW_31_BITS;
      checkHead(type, id, length);
      const end = at + FRAME_HEAD_BYTES + length;
      if (end > data.length) break;
      this.#unansweredPings = 0;
      this.#frame(type, data[at + 4] ?? 0, id, data.subarray(end - length, end));
      at = end;
    }
    return at;
  }

  /** Priorities and frames of unknown types are ignored. A client that sends GOAWAY closes the socket itself. */
  #frame(type: number, flags: number, id: number, payload: Buffer): void {
    if (this.#block || type === Frame.CONTINUATION) this.#continuation(type, flags, id, payload);
    else if (type === Frame.HEADERS) this.#headers(flags, id, payload);
    else if (type === Frame.DATA) this.#data(flags, id, payload);
    else if (type === Frame.WINDOW_UPDATE) this.#windowUpdate(id, payload.readInt32BE() & LOW_31_BITS);
    else if (type === Frame.RST_STREAM) this.#streamOf(id)?.close();
    else if (type === Frame.SETTINGS) this.#settings(flags, payload);
    else if (type === Frame.PING && !(flags & Flag.ACK))
      this.#output.send(frame(Frame.PING, Flag.ACK, 0, payload.toString("latin1")));
  }

  /** Undefined if it has closed, which its client may not have heard yet. */
  #streamOf(id: number): LeanStream | undefined {
    if (id > this.#lastId) throw new Violation(Fault.PROTOCOL, `stream ${id} has not been opened`);
    return this.#streams[id];
  }

  #headers(flags: number, id: number, payload: Buffer): void {
    if (id % 2 === 0) throw new Violation(Fault.PROTOCOL, `a client cannot open stream ${id}`);
    const block = contentOf(payload, flags, flags & Flag.PRIORITY ? PRIORITY_BYTES : 0);
    if (flags & Flag.END_HEADERS) this.#request(flags, id, block);
    else this.#block = { id, flags, parts: [block], bytes: block.length };
  }

  #continuation(type: number, flags: number, id: number, payload: Buffer): void {
    const block = this.#block;
    if (type !== Frame.CONTINUATION || id !== block?.id)
      throw new Violation(Fault.PROTOCOL, "a header block's frames must follow each other");
    block.parts.push(Buffer.from(payload));
    block.bytes += FRAME_HEAD_BYTES + payload.length;
    if (block.bytes > MAX_HEADER_BYTES) throw tooManyHeaders();
    if (!(flags & Flag.END_HEADERS)) return;
    this.#block = undefined;
    this.#request(block.flags, id, Buffer.concat(block.parts));
  }

  #request(flags: number, id: number, block: Buffer): void {
    const headers = this.#decoder.decode(block);
    const isLast = (flags & Flag.END_STREAM) !== 0;
    if (id <= this.#lastId) {
      if (!isLast) throw new Violation(Fault.PROTOCOL, `stream ${id} has been opened before`);
      // Trailers, which no gRPC request has a use for.
      this.#streams[id]?.receive(undefined, 0, true);
      return;
    }
    this.#lastId = id;
    const stream = new LeanStream(id, this.#firstStreamWindow, this.#output, this.#forget);
    if (this.#phase !== "open" || this.#streamCount >= MAX_STREAMS_PER_CONNECTION) {
      stream.reset(Fault.REFUSED_STREAM);
    } else if (!headers?.[":path"] || !headers[":method"] || !headers[":scheme"]) {
      stream.reset(Fault.PROTOCOL);
    } else {
      this.#streams[id] = stream;
      this.#streamCount++;
      if (isLast) stream.receive(undefined, 0, true);
      this.onCall(stream, headers);
    }
  }

  #data(flags: number, id: number, payload: Buffer): void {
    const [stream, { allowance }] = [this.#streamOf(id), this.#output];
    allowance.spend(payload.length);
    if (stream) stream.receive(contentOf(payload, flags), payload.length, (flags & Flag.END_STREAM) !== 0);
    else allowance.giveBack(payload.length);
  }

  #windowUpdate(id: number, bytes: number): void {
    if (bytes === 0) throw new Violation(Fault.PROTOCOL, "a window cannot grow by 0");
    if (id !== 0) {
      this.#streamOf(id)?.widen(bytes);
      return;
    }
    this.#output.window = widened(this.#output.window, bytes);
    this.#output.pump();
  }

  #settings(flags: number, payload: Buffer): void {
    if (payload.length % SETTING_BYTES !== 0 || (flags & Flag.ACK && payload.length > 0))
      throw new Violation(Fault.FRAME_SIZE, `settings cannot have ${payload.length} bytes`);
    if (flags & Flag.ACK) return;
    const before = this.#firstStreamWindow;
    for (let at = 0; at < payload.length; at += SETTING_BYTES) {
      const [setting, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
      const isBadFrameSize =
        setting === Setting.MAX_FRAME_SIZE && (value < MAX_FRAME_BYTES || value >= 2 ** 24);
      if (isBadFrameSize || (setting === Setting.ENABLE_PUSH && value > 1))
        throw new Violation(Fault.PROTOCOL, `setting ${setting} cannot be ${value}`);
      if (setting === Setting.INITIAL_WINDOW_SIZE) this.#firstStreamWindow = widened(0, value);
    }
    this.#output.send(frame(Frame.SETTINGS, Flag.ACK, 0));
    const change = this.#firstStreamWindow - before;
    if (change !== 0) for (const stream of Object.values(this.#streams)) stream.widen(change);
  }
}
