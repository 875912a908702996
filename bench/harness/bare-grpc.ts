// A gRPC client on a bare socket, for rows with so many connections that `node:http2` would set the pace.
import { connect, type Socket } from "node:net";
import type { DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { build } from "../../domain/wire/build.js";
import { decode } from "../../domain/wire/decode.js";
import { encode } from "../../domain/wire/encode.js";
import { ENVELOPE_HEAD_BYTES } from "../../infra/rpc/guards/intake.js";
import {
  Flag,
  FRAME_HEAD_BYTES,
  Frame,
  frame,
  headerFrames,
  PREFACE,
  settingsFrame,
} from "../../infra/rpc/http2/lean/frames.js";
import { encodeHeaders, HeaderDecoder } from "../../infra/rpc/http2/lean/hpack.js";
import { envelop } from "../../infra/rpc/lanes/envelopes.js";
import { pathOf } from "./grpc.js";

/** One connection, which makes one small call at a time: it knows nothing of flow control. */
export class BareGrpc {
  readonly #socket: Socket;
  readonly #decoder = new HeaderDecoder();
  #toSend = PREFACE + settingsFrame([]);
  #unread: Buffer = Buffer.alloc(0);
  #reply: Buffer[] = [];
  #id = -1;
  #settle: (error?: Error) => void = () => {};

  constructor(private readonly address: string) {
    const [host = "", port] = address.split(":");
    this.#socket = connect({ host, port: Number(port), noDelay: true })
      .on("data", (chunk) => this.#read(chunk))
      .on("error", (error) => this.#settle(error))
      .on("end", () => this.#settle(new Error("the server hung up")));
  }

  async call<Method extends DescMethod>(
    method: Method,
    request: MessageInitShape<Method["input"]>,
  ): Promise<MessageShape<Method["output"]>> {
    const headers = encodeHeaders({
      ":method": "POST",
      ":scheme": "http",
      ":path": pathOf(method),
      ":authority": this.address,
      "content-type": "application/grpc",
      te: "trailers",
    });
    const body = envelop(encode(method.input, build(method.input, request))).toString("latin1");
    this.#id += 2;
    this.#toSend += headerFrames(this.#id, 0, headers) + frame(Frame.DATA, Flag.END_STREAM, this.#id, body);
    this.#flush();
    await new Promise<void>((resolve, reject) => {
      this.#settle = (error) => (error ? reject(error) : resolve());
    });
    return decode(method.output, Buffer.concat(this.#reply.splice(0)).subarray(ENVELOPE_HEAD_BYTES));
  }

  close(): void {
    this.#socket.destroy();
  }

  #flush(): void {
    if (this.#toSend !== "") this.#socket.write(this.#toSend, "latin1");
    this.#toSend = "";
  }

  #read(chunk: Buffer): void {
    let data = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    while (data.length >= FRAME_HEAD_BYTES && data.length >= FRAME_HEAD_BYTES + data.readUIntBE(0, 3)) {
      const end = FRAME_HEAD_BYTES + data.readUIntBE(0, 3);
      this.#frame(data.readUInt8(3), data.readUInt8(4), data.subarray(FRAME_HEAD_BYTES, end));
      data = data.subarray(end);
    }
    this.#unread = data;
    this.#flush();
  }

  #frame(type: number, flags: number, payload: Buffer): void {
    if (type === Frame.DATA) this.#reply.push(payload);
    else if (type === Frame.HEADERS) {
      const { "grpc-status": status, "grpc-message": message } = this.#decoder.decode(payload) ?? {};
      if (flags & Flag.END_STREAM)
        this.#settle(status === "0" ? undefined : new Error(`status ${status}, ${message}`));
    } else if ((type === Frame.SETTINGS || type === Frame.PING) && !(flags & Flag.ACK)) {
      this.#toSend += frame(type, Flag.ACK, 0, type === Frame.PING ? payload.toString("latin1") : "");
    }
  }
}
