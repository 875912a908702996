// A gRPC client that costs a tenth of what connect-node's does, so that the server is what gets measured.
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";

const HEAD_BYTES = 5;

export function envelope(message: Uint8Array): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

export function encode<Desc extends DescMessage>(schema: Desc, message: MessageInitShape<Desc>): Uint8Array {
  return toBinary(schema, create(schema, message));
}

export function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

export interface Stream {
  readonly raw: ClientHttp2Stream;
  /** Rejects unless the call ends with OK. */
  readonly ended: Promise<void>;
}

/** One HTTP/2 connection. */
export class Grpc {
  readonly #session: ClientHttp2Session;
  readonly #headers: Record<string, string>;

  constructor(url: string, token = "") {
    this.#session = connect(url, { maxSessionMemory: 256 }).on("error", () => {});
    this.#headers = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };
    if (token) this.#headers.authorization = `Bearer ${token}`;
  }

  /** Write each request to `raw` in an `envelope`. */
  stream(path: string, onMessage: (message: Buffer) => void): Stream {
    const raw = this.#session.request({ ...this.#headers, ":path": path });
    let unread: Buffer = Buffer.alloc(0);
    raw.on("data", (chunk: Buffer) => {
      unread = unread.length > 0 ? Buffer.concat([unread, chunk]) : chunk;
      while (unread.length >= HEAD_BYTES && unread.length >= HEAD_BYTES + unread.readUInt32BE(1)) {
        const end = HEAD_BYTES + unread.readUInt32BE(1);
        onMessage(unread.subarray(HEAD_BYTES, end));
        unread = unread.subarray(end);
      }
    });
    const ended = new Promise<void>((resolve, reject) => {
      let status: Record<string, unknown> = {};
      const keep = (headers: typeof status): void => {
        status = headers;
      };
      const end = (): void => {
        if (status["grpc-status"] === "0") resolve();
        else reject(new Error(`${path}: status ${status["grpc-status"]}, ${status["grpc-message"]}`));
      };
      raw.on("response", keep).on("trailers", keep).on("error", reject).on("end", end);
    });
    return { raw, ended };
  }

  /** A unary call, in bytes. Rejects unless it ends with OK. */
  async send(path: string, request: Uint8Array): Promise<Buffer> {
    let reply: Buffer = Buffer.alloc(0);
    const { raw, ended } = this.stream(path, (message) => {
      reply = message;
    });
    raw.end(envelope(request));
    await ended;
    return reply;
  }

  async call<Method extends DescMethod>(
    method: Method,
    request: MessageInitShape<Method["input"]>,
  ): Promise<MessageShape<Method["output"]>> {
    return fromBinary(method.output, await this.send(pathOf(method), encode(method.input, request)));
  }

  close(): void {
    this.#session.destroy();
  }
}
