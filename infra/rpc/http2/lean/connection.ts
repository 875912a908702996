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
  checkPriority,
  contentOf,
  Fault,
  FIRST_WINDOW_BYTES,
  Flag,
  FRAME_HEAD_BYTES,
  Frame,
  frame,
  LOW_31_BITS,
  PREFACE,
  PRIORITY_BYTES,
  Setting,
  settingsFrame,
  streamWindowIn,
  uint32,
  Violation,
  widened,
} from "./frames.js";
import { HeaderDecoder, MAX_HEADER_BYTES, tooManyHeaders } from "./hpack.js";
import { type Confine, Output } from "./output.js";
import { LeanStream } from "./stream.js";
import { Streams } from "./streams.js";

export type OnCall = (stream: CallStream, headers: HeaderFields) => void;

const GREETING =
  settingsFrame([
    [Setting.MAX_CONCURRENT_STREAMS, MAX_STREAMS_PER_CONNECTION],
    [Setting.INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES],
    [Setting.MAX_HEADER_LIST_SIZE, MAX_HEADER_BYTES],
  ]) + frame(Frame.WINDOW_UPDATE, 0, 0, uint32(CONNECTION_WINDOW_BYTES - FIRST_WINDOW_BYTES));

/** A header block that goes on in the next frame. */
interface OpenBlock {
  readonly id: number;
  readonly flags: number;
  readonly parts: Buffer[];
  bytes: number;
}

/** Reads one client's frames. */
export class Connection {
  readonly #streams = new Streams();
  readonly #decoder = new HeaderDecoder();
  readonly #output: Output;
  #phase: "preface" | "open" | "leaving" | "over" = "preface";
  /** The start of a frame whose end has not come. */
  #unread: Buffer | undefined;
  #block: OpenBlock | undefined;
  #firstStreamWindow = FIRST_WINDOW_BYTES;
  #unansweredPings = 0;

  constructor(
    private readonly socket: Socket,
    private readonly onCall: OnCall,
    /** Told of an error that is not the client's doing. */
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.#output = new Output(socket, GREETING, this.#confine);
    const drop = (): void => void socket.destroy();
    socket.on("data", (chunk: Buffer) => this.#confine(() => this.#take(chunk)));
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
    this.#output.send(frame(Frame.GOAWAY, 0, 0, uint32(this.#streams.lastId) + uint32(fault) + why));
    this.#phase = "leaving";
    if (fault !== Fault.NONE || this.#streams.count === 0) this.#end();
  }

  #end(): void {
    this.#closeStreams();
    this.#output.end();
  }

  #closeStreams(): void {
    this.#phase = "over";
    for (const stream of this.#streams.all()) this.#confine(() => stream.close());
  }

  readonly #forget = (id: number, wasReset: boolean): void => {
    this.#streams.remove(id, wasReset);
    if (this.#phase === "leaving" && this.#streams.count === 0) this.#end();
  };

  readonly #confine: Confine = (work) => {
    try {
      work();
    } catch (error) {
      if (error instanceof Violation) return this.goAway(error.fault, error.message);
      this.onFailure(error);
      this.goAway(Fault.INTERNAL, "internal error; see the log of the server or relay");
    }
  };

  #take(chunk: Buffer): void {
    if (this.#phase === "over") return;
    const data = this.#unread ? Buffer.concat([this.#unread, chunk]) : chunk;
    const used = this.#readFrames(data);
    this.#unread = used < data.length ? data.subarray(used) : undefined;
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

  /** Frames of unknown types are ignored. A client that sends GOAWAY closes the socket itself. */
  #frame(type: number, flags: number, id: number, payload: Buffer): void {
    if (this.#block || type === Frame.CONTINUATION) this.#continuation(type, flags, id, payload);
    else if (type === Frame.HEADERS) this.#headers(flags, id, payload);
    else if (type === Frame.DATA) this.#data(flags, id, payload);
    else if (type === Frame.WINDOW_UPDATE) this.#windowUpdate(id, payload.readInt32BE() & LOW_31_BITS);
    else if (type === Frame.RST_STREAM) this.#streams.find(id)?.close();
    else if (type === Frame.PRIORITY) checkPriority(id, payload);
    else if (type === Frame.SETTINGS) this.#settings(flags, payload);
    else if (type === Frame.PING && !(flags & Flag.ACK))
      this.#output.send(frame(Frame.PING, Flag.ACK, 0, payload.toString("latin1")));
  }

  #headers(flags: number, id: number, payload: Buffer): void {
    if (id % 2 === 0) throw new Violation(Fault.PROTOCOL, `a client cannot open stream ${id}`);
    const block = contentOf(payload, flags, flags & Flag.PRIORITY ? PRIORITY_BYTES : 0);
    if (flags & Flag.PRIORITY) checkPriority(id, payload.subarray(flags & Flag.PADDED ? 1 : 0));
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
    if (id <= this.#streams.lastId) {
      this.#streams.receiving(id)?.receiveTrailers(headers, isLast);
      return;
    }
    const length = headers?.["content-length"];
    const stream = new LeanStream(
      id,
      this.#firstStreamWindow,
      length ? Number(length) : undefined,
      this.#output,
      this.#forget,
    );
    this.#streams.add(id, stream);
    if (this.#phase !== "open" || this.#streams.count > MAX_STREAMS_PER_CONNECTION) {
      stream.reset(Fault.REFUSED_STREAM);
    } else if (!headers?.[":path"] || !headers[":method"] || !headers[":scheme"]) {
      stream.reset(Fault.PROTOCOL);
    } else {
      if (isLast) stream.receive(undefined, 0, true);
      this.onCall(stream, headers);
    }
  }

  #data(flags: number, id: number, payload: Buffer): void {
    const [stream, { allowance }] = [this.#streams.receiving(id), this.#output];
    allowance.spend(payload.length);
    if (stream) stream.receive(contentOf(payload, flags), payload.length, (flags & Flag.END_STREAM) !== 0);
    else allowance.giveBack(payload.length);
  }

  #windowUpdate(id: number, bytes: number): void {
    if (bytes === 0) throw new Violation(Fault.PROTOCOL, "a window cannot grow by 0");
    if (id !== 0) {
      this.#streams.find(id)?.grant(bytes);
      return;
    }
    this.#output.window = widened(this.#output.window, bytes);
    this.#output.pump();
  }

  #settings(flags: number, payload: Buffer): void {
    if (flags & Flag.ACK) {
      if (payload.length > 0) throw new Violation(Fault.FRAME_SIZE, "an acknowledgement holds no settings");
      return;
    }
    const before = this.#firstStreamWindow;
    this.#firstStreamWindow = streamWindowIn(payload) ?? before;
    this.#output.send(frame(Frame.SETTINGS, Flag.ACK, 0));
    const change = this.#firstStreamWindow - before;
    if (change !== 0) for (const stream of this.#streams.all()) stream.widen(change);
  }
}
