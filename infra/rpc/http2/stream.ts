export type HeaderFields = Readonly<Record<string, string>>;

/** A writer waits once its client has left this much unread. */
export const WRITE_AHEAD_BYTES = 32 * 1024;

/** The server's end of one gRPC call, on `node:http2` or on the lean server. Once it is over, sending does nothing. */
export interface CallStream {
  readonly body: RequestBody;
  readonly isOver: boolean;
  /** What has been written, and waits for the client. */
  readonly unsentBytes: number;
  /** Called once, however the stream ends. */
  onClose: (() => void) | undefined;
  /** Sends the headers, which come first. */
  respond(headers: HeaderFields): void;
  write(bytes: Buffer): void;
  /** Resolves when all that was written has gone, or the stream is over. Ask only past `WRITE_AHEAD_BYTES`. */
  drained(): Promise<void>;
  /** With no headers before them, the trailers are the whole response. The rest of the request is dropped. */
  end(trailers: HeaderFields, lastBytes?: Buffer): void;
  /** Frees what waits to be sent. A client that reads nothing could not be sent a status either. */
  reset(): void;
}

/** What a client has sent and its one reader has not taken. */
export class RequestBody {
  /** What came before a cut is not a request. */
  state: "open" | "whole" | "cut" = "open";
  bytes = 0;
  #chunks: Buffer[] = [];
  #wake: (() => void) | undefined;

  /** `makeRoom` is told of bytes that have left, so that it can let the client send more. */
  constructor(private readonly source: { makeRoom(bytes: number): void }) {}

  add(chunk: Buffer): void {
    if (this.state !== "open") {
      this.source.makeRoom(chunk.length);
      return;
    }
    this.#chunks.push(chunk);
    this.bytes += chunk.length;
    this.#wake?.();
  }

  end(): void {
    if (this.state === "open") this.state = "whole";
    this.#wake?.();
  }

  /** Drops what has come, and what is still to come. */
  cut(): void {
    this.state = "cut";
    this.take();
    this.#wake?.();
  }

  take(): readonly Buffer[] {
    const { bytes } = this;
    if (bytes === 0) return NOTHING;
    const chunks = this.#chunks;
    this.#chunks = [];
    this.bytes = 0;
    this.source.makeRoom(bytes);
    return chunks;
  }

  /** Resolves when there is more to take, or the state changes. */
  more(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}

const NOTHING: readonly Buffer[] = [];
