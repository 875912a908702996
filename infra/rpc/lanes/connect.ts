import { createMutableRegistry, type Message, type Registry } from "@bufbuild/protobuf";
import {
  type ConnectError,
  createConnectRouter,
  createContextKey,
  type HandlerContext,
} from "@connectrpc/connect";
import { type Compression, encodeEnvelope, type UniversalHandler } from "@connectrpc/connect/protocol";
import { parseTimeout } from "@connectrpc/connect/protocol-grpc";
import { compressionGzip, universalResponseToNodeResponse } from "@connectrpc/connect-node";
import type { Rpc } from "../door.js";
import { bodyOf, countedReply, type Exchange, headerOf, webHeaders } from "../exchange.js";
import type { Call } from "../guards/call.js";
import type { GuardChain } from "../guards/chain.js";
import { Intake } from "../guards/intake.js";
import { guardStream } from "../guards/stream.js";
import { closeSoon } from "../http2/node-stream.js";
import { isLargeJson, readLargeJson } from "../large-json.js";
import { withImports } from "../standard/reflection.js";
import { MAX_TIMEOUT_MS, valuesOf } from "./context.js";
import { LARGE_MESSAGE_BYTES, messageOf } from "./envelopes.js";

const COMPRESS_MIN_BYTES = 4096;
const MAX_QUERY_MESSAGE_BYTES = 1 << 16;
const ENVELOPED = /^application\/(grpc|connect\+)/i;

/** Bodies are decompressed before Connect sees them, which leaves it only the message of a GET. */
const GZIP: Compression = {
  ...compressionGzip,
  decompress: (bytes) => compressionGzip.decompress(bytes, MAX_QUERY_MESSAGE_BYTES),
};

interface Admission {
  readonly call: Call;
  readonly refusal: ConnectError | undefined;
  /** A large request, which Connect would parse in one step. It is given an empty one in its place. */
  input?: Message;
}

const ADMISSION = createContextKey<Admission | undefined>(undefined);

export type ConnectLane = (exchange: Exchange) => Promise<void>;

/** The types that an `Any` in a JSON message may hold. */
export function registryOf(rpcs: readonly Rpc[]): Registry {
  return createMutableRegistry(...withImports(rpcs.map(({ method }) => method.parent.file)));
}

/** Serves one RPC in gRPC, gRPC-web and the Connect protocol. */
export function connectLane(rpc: Rpc, maxBytes: number, guards: GuardChain, registry: Registry): ConnectLane {
  const router = createConnectRouter({
    acceptCompression: [GZIP],
    compressMinBytes: COMPRESS_MIN_BYTES,
    readMaxBytes: maxBytes,
    writeMaxBytes: guards.limits.responseBytes,
    jsonOptions: { registry, ignoreUnknownFields: false },
  });
  const [handler] = router.rpc(rpc.method, guarded(rpc, guards)).handlers as [UniversalHandler];

  return async (exchange) => {
    const { call, request, response } = exchange;
    const refusal = await guards.admit(call, rpc.access).then(
      () => undefined,
      (error) => guards.explain(error, call),
    );
    if (rpc.kind === "client_streaming" || rpc.kind === "bidi_streaming") closeOnceAnswered(exchange);
    const admission: Admission = { call, refusal };
    const answer = await handler({
      httpVersion: request.httpVersion,
      method: request.method ?? "",
      url: `http://localhost${request.url}`,
      header: headersForConnect(call),
      // Failing the body is how a refusal comes out in the caller's own protocol.
      body: messagesOf(exchange, rpc, maxBytes, guards, admission),
      signal: call.signal,
      contextValues: valuesOf(call).set(ADMISSION, admission),
    });
    const body = answer.body && countedReply(exchange, guards, answer.body);
    await universalResponseToNodeResponse({ ...answer, body }, response);
  };
}

function guarded(rpc: Rpc, guards: GuardChain): Rpc["impl"] {
  const admitted = (context: HandlerContext): Call => {
    const admission = context.values.get(ADMISSION);
    if (!admission || admission.refusal) throw admission?.refusal;
    return admission.call;
  };
  const impl = (input: unknown, context: HandlerContext) =>
    rpc.impl((context.values.get(ADMISSION)?.input ?? input) as never, context);
  if (rpc.kind === "server_streaming" || rpc.kind === "bidi_streaming") {
    return (input: unknown, context: HandlerContext) =>
      guardStream(() => impl(input, context) as AsyncIterable<never>, guards, admitted(context), context);
  }
  return async (input: unknown, context: HandlerContext) => {
    const call = admitted(context);
    try {
      return (await impl(input, context)) as Record<string, unknown>;
    } catch (error) {
      throw guards.explain(error, call, context.signal);
    }
  };
}

async function* messagesOf(
  exchange: Exchange,
  rpc: Rpc,
  maxBytes: number,
  guards: GuardChain,
  admission: Admission,
): AsyncGenerator<Uint8Array> {
  if (admission.refusal) throw admission.refusal;
  const type = headerOf(exchange, "content-type") ?? "";
  const enveloped = ENVELOPED.test(type);
  const encodingHeader = /grpc/i.test(type)
    ? "grpc-encoding"
    : `${enveloped ? "connect-" : ""}content-encoding`;
  const [schema, isJson] = [rpc.method.input, /json/i.test(type)];
  const takesStream = rpc.kind === "client_streaming" || rpc.kind === "bidi_streaming";
  const intake = new Intake(guards, exchange.call, {
    maxBytes,
    encoding: headerOf(exchange, encodingHeader),
    binary: isJson ? undefined : schema,
  });
  async function forConnect(bytes: Buffer): Promise<Uint8Array> {
    const isLarge = isJson ? isLargeJson(schema, bytes.length) : bytes.length > LARGE_MESSAGE_BYTES;
    if (takesStream || !isLarge) return bytes;
    admission.input = await (isJson
      ? readLargeJson(schema, new TextDecoder().decode(bytes))
      : messageOf(schema, bytes));
    return Buffer.from(isJson ? "{}" : "");
  }
  try {
    if (!enveloped) return yield await forConnect(await intake.whole(bodyOf(exchange)));
    for await (const chunk of bodyOf(exchange)) {
      for (const message of intake.push(chunk)) {
        yield encodeEnvelope(0, await forConnect(message));
        if (takesStream) intake.settle();
      }
    }
    intake.end();
  } catch (error) {
    throw guards.explain(error, exchange.call);
  }
}

function headersForConnect(call: Call): Headers {
  const headers = webHeaders(call);
  // They describe the body as it was sent.
  headers.delete("content-encoding");
  headers.delete("content-length");
  // gRPC clients always offer gzip, which on a fast network only costs time. Answer in kind.
  headers.delete("grpc-accept-encoding");
  const { timeoutMs = 0 } = parseTimeout(headers.get("grpc-timeout"), Number.POSITIVE_INFINITY);
  if (timeoutMs > MAX_TIMEOUT_MS) headers.delete("grpc-timeout");
  if (Number(headers.get("connect-timeout-ms")) > MAX_TIMEOUT_MS) headers.delete("connect-timeout-ms");
  return headers;
}

function closeOnceAnswered({ request }: Exchange): void {
  if (!("stream" in request)) return;
  const { stream } = request;
  stream.once("wantTrailers", () => closeSoon(stream));
}
