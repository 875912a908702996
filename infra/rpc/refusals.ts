// Answers to requests that reach no handler.
import { Code, ConnectError } from "@connectrpc/connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { quoted, Refusal } from "../../domain/refusal.js";
import { type Exchange, headerOf } from "./exchange.js";
import type { Call } from "./guards/call.js";
import { type GuardChain, REQUEST_ID_HEADER } from "./guards/chain.js";
import { PREFLIGHT_HEADERS } from "./guards/site.js";
import { connectErrorJson, errorResponse, pathOf, type Route, send } from "./http/route.js";
import type { CallStream } from "./http2/stream.js";
import { isBinaryGrpc } from "./lanes/fast.js";

const METHOD_NOT_ALLOWED = 405;
const NO_CONTENT = 204;
const UNSUPPORTED_MEDIA_TYPE = "415";
const GRPC_TYPE = /^application\/grpc[\w+-]*$/;

/** Answers a CORS preflight, a wrong method or an unknown path. */
export async function serveNothing(
  exchange: Exchange,
  otherMethods: readonly Route[],
  guards: GuardChain,
  otherwise: Refusal | undefined,
): Promise<void> {
  const { call, request } = exchange;
  const isGrpc = GRPC_TYPE.test(headerOf(exchange, "content-type") ?? "");
  try {
    guards.site.check(call.head);
    if (request.method === "OPTIONS")
      return send(exchange, { status: NO_CONTENT, headers: PREFLIGHT_HEADERS });
    const allow = otherMethods.map(({ method }) => method).join(", ");
    const path = quoted(pathOf(request.url ?? ""));
    if (allow && !isGrpc) {
      const error = new ConnectError(`${path} takes ${allow}, not ${request.method}`, Code.Unimplemented);
      const encode = otherMethods[0]?.encodeError ?? connectErrorJson;
      const headers = { allow, "content-type": "application/json" };
      return send(exchange, { status: METHOD_NOT_ALLOWED, headers, body: encode(error, METHOD_NOT_ALLOWED) });
    }
    throw otherwise ?? new Refusal(isGrpc ? "unimplemented" : "not-found", `this server has no ${path}`);
  } catch (thrown) {
    await refuse(exchange, guards.explain(thrown, call));
  }
}

/** Answers with an error, in the caller's protocol, without reading the request. */
export async function refuse(
  exchange: Exchange,
  error: ConnectError,
  encode: Route["encodeError"] = connectErrorJson,
): Promise<void> {
  const { request } = exchange;
  const type = headerOf(exchange, "content-type") ?? "";
  if (!GRPC_TYPE.test(type)) return send(exchange, errorResponse(error, encode));
  // gRPC takes a status in the headers only if they end the stream.
  const headers = { "content-type": type, ...Object.fromEntries(setTrailerStatus(new Headers(), error)) };
  if (!("stream" in request)) return send(exchange, { headers });
  request.stream.respond({ ...exchange.response.getHeaders(), ...headers }, { endStream: true });
  // A client that goes on sending would otherwise keep the stream open.
  request.stream.close();
}

/** For a request that is not gRPC, or names no RPC, on a port whose HTTP/2 carries nothing else. */
export function refuseStream(
  stream: CallStream,
  call: Call,
  guards: GuardChain,
  otherwise: Refusal | undefined,
): void {
  const isGrpc = isBinaryGrpc(call.head.headers);
  const refusal = isGrpc
    ? (otherwise ??
      new Refusal("unimplemented", `this server has no ${quoted(headerOf({ call }, ":path") ?? "")}`))
    : new Refusal("unimplemented", "over HTTP/2 this port takes only gRPC; use HTTP/1.1");
  stream.end({
    ":status": isGrpc ? "200" : UNSUPPORTED_MEDIA_TYPE,
    "content-type": "application/grpc",
    [REQUEST_ID_HEADER]: call.requestId,
    ...Object.fromEntries(setTrailerStatus(new Headers(), guards.explain(refusal, call))),
  });
}
