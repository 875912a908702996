import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from "node:http2";
import type { Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { parseTimeout, setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { build } from "../../../domain/wire/build.js";
import { decode } from "../../../domain/wire/decode.js";
import { encode } from "../../../domain/wire/encode.js";
import type { Rpc } from "../door.js";
import { headerOf, reset } from "../exchange.js";
import { type Call, CLIENT_LEFT } from "../guards/call.js";
import { type GuardChain, REQUEST_ID_HEADER } from "../guards/chain.js";
import { ENVELOPE_HEAD_BYTES, Intake } from "../guards/intake.js";
import { LazyContext } from "./context.js";

type UnaryRpc = Extract<Rpc, { kind: "unary" }>;

/** The limit on open calls is enough to bound replies as small as this. */
const UNCOUNTED_BYTES = 1024;

export type FastLane = (stream: ServerHttp2Stream, call: Call) => Promise<void>;

export function fitsFastLane(headers: IncomingHttpHeaders): boolean {
  const type = headers["content-type"];
  return (
    (type === "application/grpc" || type === "application/grpc+proto") &&
    headers[":method"] === "POST" &&
    (headers["grpc-encoding"] ?? "identity") === "identity" &&
    headers.origin === undefined
  );
}

/**
 * Serves plain unary gRPC with the same handler and guards as the Connect lane, for a fraction of the
 * processor time, which Connect spends on generators and abort controllers. A test compares the two.
 */
export function fastLane(rpc: UnaryRpc, maxBytes: number, guards: GuardChain): FastLane {
  const format = { maxBytes, encoding: undefined, binary: rpc.method.input };
  return async (stream, call) => {
    let context: LazyContext | undefined;
    try {
      const timeout = parseTimeout(headerOf({ call }, "grpc-timeout") ?? null, Number.POSITIVE_INFINITY);
      if (timeout.error) throw timeout.error;
      await guards.admit(call, rpc.access);
      context = new LazyContext(call, rpc.method, "grpc", timeout.timeoutMs);
      const request = requestOf(rpc, await readOne(stream, new Intake(guards, call, format)));
      const reply = build(rpc.method.output, await rpc.impl(request, context));
      const bytes = envelopeOf(rpc, reply, guards.limits.responseBytes);
      if (bytes.length > UNCOUNTED_BYTES && !stream.destroyed)
        guards.backlog.add(call, bytes.length, () => reset(stream));
      respond(stream, call, context, bytes);
    } catch (error) {
      respond(stream, call, context, guards.explain(error, call));
    }
  };
}

function readOne(stream: ServerHttp2Stream, intake: Intake): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let message: Buffer | undefined;
    const onData = (chunk: Buffer): void => {
      try {
        for (const next of intake.push(chunk)) {
          if (message) throw protocolError("received extra");
          message = next;
        }
      } catch (error) {
        stream.off("data", onData);
        reject(error);
      }
    };
    const onEnd = (): void => {
      try {
        // A reset also ends the stream, and what came before it is not a request.
        if (stream.aborted) throw CLIENT_LEFT;
        intake.end();
        if (!message) throw protocolError("missing");
        resolve(message);
      } catch (error) {
        reject(error);
      }
    };
    if (stream.readableEnded) onEnd();
    else stream.on("data", onData).on("end", onEnd);
  });
}

function protocolError(what: string): ConnectError {
  return new ConnectError(`protocol error: ${what} input message for unary method`, Code.Unimplemented);
}

function requestOf(rpc: UnaryRpc, bytes: Buffer): Message {
  try {
    // A copy, since a `bytes` field that is kept would otherwise hold the socket's whole read buffer.
    return decode(rpc.method.input, new Uint8Array(bytes));
  } catch (error) {
    throw new ConnectError(`parse binary: ${(error as Error).message}`, Code.Internal);
  }
}

function envelopeOf(rpc: UnaryRpc, reply: Message, maxBytes: number): Buffer {
  let bytes: Uint8Array;
  try {
    bytes = encode(rpc.method.output, reply);
  } catch (error) {
    throw new ConnectError(`serialize binary: ${(error as Error).message}`, Code.Internal);
  }
  if (bytes.length > maxBytes) {
    const message = `message size ${bytes.length} is larger than configured writeMaxBytes ${maxBytes}`;
    throw new ConnectError(message, Code.ResourceExhausted);
  }
  const envelope = Buffer.allocUnsafe(ENVELOPE_HEAD_BYTES + bytes.length);
  envelope.writeUInt8(0);
  envelope.writeUInt32BE(bytes.length, 1);
  envelope.set(bytes, ENVELOPE_HEAD_BYTES);
  return envelope;
}

function respond(
  stream: ServerHttp2Stream,
  call: Call,
  context: LazyContext | undefined,
  outcome: Buffer | ConnectError,
): void {
  if (stream.destroyed || stream.closed) return;
  const headers = {
    ":status": 200,
    "content-type": "application/grpc+proto",
    [REQUEST_ID_HEADER]: call.requestId,
  };
  const failed = outcome instanceof ConnectError;
  const extra = failed
    ? setTrailerStatus(context?.setTrailers ?? new Headers(), outcome)
    : context?.setTrailers;
  stream.respond(withHeaders(headers, context?.setHeaders), { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers(withHeaders({ "grpc-status": "0" }, extra)));
  stream.end(failed ? undefined : outcome);
}

function withHeaders(base: OutgoingHttpHeaders, extra: Headers | undefined): OutgoingHttpHeaders {
  return extra ? { ...base, ...Object.fromEntries(extra) } : base;
}
