import { constants, type ServerHttp2Stream } from "node:http2";
import { type CallStream, type HeaderFields, RequestBody } from "./stream.js";

const READ_AHEAD_BYTES = 64 * 1024;
const HALF_OPEN_GRACE_MS = 200;
/** Node 20 is slow to add `endStream` where it is missing. No gRPC client has a use for the date. */
const RESPONSE_OPTIONS = { waitForTrailers: true, endStream: false, sendDate: false };

/** See `CallStream.reset`. */
export function reset(stream: ServerHttp2Stream): void {
  stream.close(constants.NGHTTP2_CANCEL);
  stream.destroy();
}

/** For a stream that has been answered. A client that never ends its side would keep it open for ever. */
export function closeSoon(stream: ServerHttp2Stream): void {
  setTimeout(() => stream.close(), HALF_OPEN_GRACE_MS).unref();
}

export class NodeStream implements CallStream {
  readonly body = new RequestBody(this);
  onClose: (() => void) | undefined;
  #onDrain: (() => void) | undefined;

  constructor(private readonly stream: ServerHttp2Stream) {
    stream.on("data", (chunk: Buffer) => {
      this.body.add(chunk);
      if (this.body.bytes > READ_AHEAD_BYTES) stream.pause();
    });
    // A paused stream that is reset with no error does not close until it has been read.
    stream.on("aborted", () => this.body.cut());
    stream.on("end", () => this.body.end());
    stream.on("close", () => {
      this.body.cut();
      this.onClose?.();
      this.#onDrain?.();
    });
  }

  get isOver(): boolean {
    return this.stream.destroyed || this.stream.closed;
  }

  get unsentBytes(): number {
    return this.stream.writableLength;
  }

  makeRoom(): void {
    this.stream.resume();
  }

  respond(headers: HeaderFields): void {
    if (!this.isOver) this.stream.respond(headers, RESPONSE_OPTIONS);
  }

  write(bytes: Buffer): void {
    if (!this.isOver) this.stream.write(bytes);
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      if (this.isOver || !this.stream.writableNeedDrain) return resolve();
      this.#onDrain = resolve;
      this.stream.once("drain", resolve);
    });
  }

  end(trailers: HeaderFields, lastBytes?: Buffer): void {
    const { stream, body } = this;
    if (this.isOver) return;
    const isHalfOpen = body.state === "open";
    body.cut();
    if (!stream.headersSent) {
      stream.respond(trailers, { endStream: true });
      if (isHalfOpen) closeSoon(stream);
      return;
    }
    stream.on("wantTrailers", () => {
      stream.sendTrailers(trailers);
      if (isHalfOpen) closeSoon(stream);
    });
    stream.end(lastBytes);
  }

  reset(): void {
    reset(this.stream);
  }
}
