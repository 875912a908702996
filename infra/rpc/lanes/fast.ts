import type { IncomingHttpHeaders } from "node:http2";
import type { DescMessage, Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { parseTimeout, setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import type { Rpc } from "../door.js";
import { headerOf } from "../exchange.js";
import { type Call, CLIENT_LEFT } from "../guards/call.js";
import { type GuardChain, REQUEST_ID_HEADER } from "../guards/chain.js";
import { Intake } from "../guards/intake.js";
import { guardStream } from "../guards/stream.js";
import { type CallStream, type HeaderFields, type RequestBody, WRITE_AHEAD_BYTES } from "../http2/stream.js";
import { LazyContext } from "./context.js";
import { envelopeOf, messageOf } from "./envelopes.js";

/** The limit on open calls is enough to bound replies as small as this. */
const UNCOUNTED_BYTES = 1024;
const OK = { "grpc-status": "0" };

export type FastLane = (stream: CallStream, call: Call) => Promise<void>;

export function isBinaryGrpc(headers: IncomingHttpHeaders): boolean {
  const type = headers["content-type"];
  return (type === "application/grpc" || type === "application/grpc+proto") && headers[":method"] === "POST";
}

/** Connect alone compresses replies and answers web pages. */
export function fitsFastLane(headers: IncomingHttpHeaders): boolean {
  return (
    isBinaryGrpc(headers) &&
    (headers["grpc-encoding"] ?? "identity") === "identity" &&
    headers.origin === undefined
  );
}

/**
 * Serves plain gRPC with the same handler and guards as the Connect lane, for a fraction of the
 * processor time, which Connect spends on generators and abort controllers. A test compares the two.
 */
export function fastLane(rpc: Rpc, maxBytes: number, guards: GuardChain): FastLane {
  const { input: binary, output } = rpc.method;
  const { responseBytes } = guards.limits;
  const takesStream = rpc.kind === "client_streaming" || rpc.kind === "bidi_streaming";
  return async (stream, call) => {
    const response = new Response(stream, call, guards);
    try {
      const timeout = parseTimeout(headerOf({ call }, "grpc-timeout") ?? null, Number.POSITIVE_INFINITY);
      if (timeout.error) throw timeout.error;
      await guards.admit(call, rpc.access);
      const context = new LazyContext(call, rpc.method, "grpc", timeout.timeoutMs);
      response.context = context;
      const intake = new Intake(guards, call, {
        maxBytes,
        binary,
        encoding: headerOf({ call }, "grpc-encoding"),
      });
      const read = takesStream
        ? readAll(stream.body, intake, binary)
        : messageOf(binary, await readOne(stream.body, intake, rpc));
      const input = read instanceof Promise ? await read : read;
      if (rpc.kind === "unary" || rpc.kind === "client_streaming") {
        return response.end(envelopeOf(output, await rpc.impl(input as never, context), responseBytes));
      }
      for await (const reply of guardStream(() => rpc.impl(input as never, context), guards, call, context)) {
        if (stream.isOver) return;
        response.write(envelopeOf(output, reply, responseBytes));
        if (stream.unsentBytes > WRITE_AHEAD_BYTES) await response.drained();
      }
      response.end();
    } catch (error) {
      response.end(undefined, guards.explain(error, call));
    }
  };
}

async function readOne(body: RequestBody, intake: Intake, { kind }: Rpc): Promise<Buffer> {
  const miscounted = (what: string): ConnectError =>
    new ConnectError(
      `protocol error: ${what} input message for ${kind.replace("_", "-")} method`,
      Code.Unimplemented,
    );
  let message: Buffer | undefined;
  for (; ; await body.more()) {
    for (const chunk of body.take()) {
      for (const next of intake.push(chunk)) {
        if (message) throw miscounted("received extra");
        message = next;
      }
    }
    if (body.state !== "open") break;
  }
  if (body.state === "cut") throw CLIENT_LEFT;
  intake.end();
  if (!message) throw miscounted("missing");
  return message;
}

async function* readAll(body: RequestBody, intake: Intake, schema: DescMessage): AsyncGenerator<Message> {
  while (body.state === "open" || body.bytes > 0) {
    if (body.bytes === 0) await body.more();
    for (const chunk of body.take()) {
      for (const message of intake.push(chunk)) {
        yield messageOf(schema, message);
        intake.settle();
      }
    }
  }
  if (body.state === "cut") throw CLIENT_LEFT;
  intake.end();
}

/** A call's response, whose headers wait for its first message so that the handler can add to them. */
class Response {
  context: LazyContext | undefined;
  #hasBegun = false;

  constructor(
    private readonly stream: CallStream,
    private readonly call: Call,
    private readonly guards: GuardChain,
  ) {}

  write(envelope: Buffer): void {
    this.#begin();
    this.stream.write(envelope);
  }

  async drained(): Promise<void> {
    this.#countUnread();
    await this.stream.drained();
    this.guards.backlog.remove(this.call);
  }

  end(envelope?: Buffer, error?: ConnectError): void {
    const own = this.context?.setTrailers;
    this.#begin();
    this.stream.end(withHeaders(OK, error ? setTrailerStatus(own ?? new Headers(), error) : own), envelope);
    this.#countUnread();
  }

  #begin(): void {
    if (this.#hasBegun) return;
    this.#hasBegun = true;
    const headers = {
      ":status": "200",
      "content-type": "application/grpc+proto",
      [REQUEST_ID_HEADER]: this.call.requestId,
    };
    this.stream.respond(withHeaders(headers, this.context?.setHeaders));
  }

  #countUnread(): void {
    const { stream, call, guards } = this;
    if (stream.unsentBytes > UNCOUNTED_BYTES && !stream.isOver)
      guards.backlog.add(call, stream.unsentBytes, () => stream.reset());
  }
}

function withHeaders(base: HeaderFields, extra: Headers | undefined): HeaderFields {
  return extra ? { ...base, ...Object.fromEntries(extra) } : base;
}
