import { Http2ServerRequest, Http2ServerResponse, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import { Code, ConnectError } from "@connectrpc/connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { quoted, Refusal } from "../../domain/refusal.js";
import type { Door } from "./door.js";
import { type Exchange, headerOf } from "./exchange.js";
import { forward } from "./forward/proxy.js";
import type { Upstream } from "./forward/upstream.js";
import type { RequestHead } from "./guards/call.js";
import { type GuardChain, REQUEST_ID_HEADER } from "./guards/chain.js";
import { PREFLIGHT_HEADERS } from "./guards/site.js";
import { connectErrorJson, errorResponse, pathOf, type Route, send, serveRoute } from "./http/route.js";
import { fitsFastLane } from "./lanes/fast.js";
import type { RequestHandlers } from "./port/listener.js";
import { createRouting, type Lanes } from "./routing.js";

export interface GatewayOptions {
  /** The answer for a path that no door serves, if not that there is no such thing. */
  readonly otherwise?: Refusal;
  /** Where calls other than queries go while this server is not the writer. */
  readonly upstream?: Upstream | undefined;
  /** Lets a test compare the lanes. */
  readonly withoutFastLane?: boolean;
}

type Peer = Pick<RequestHead, "encrypted" | "remoteAddress">;

const METHOD_NOT_ALLOWED = 405;
const NO_CONTENT = 204;
const GRPC_TYPE = /^application\/grpc[\w+-]*$/;

/** Hands each request to the RPC or route that it names. */
export function createGateway(
  doors: readonly Door[],
  guards: GuardChain,
  options: GatewayOptions,
): RequestHandlers {
  const { rpcs, routes } = createRouting(doors, guards);
  const upstreamFor = ({ isQuery }: Lanes | Route): Upstream | undefined =>
    isQuery || options.upstream?.isWriter ? undefined : options.upstream;

  function dispatch(request: Exchange["request"], response: Exchange["response"], head: RequestHead): void {
    const path = pathOf(request.url ?? "");
    const verb = request.method === "HEAD" ? "GET" : request.method;
    const lanes = verb === "OPTIONS" ? undefined : rpcs.get(path);
    const matching = lanes ? [] : routes.filter(({ template }) => template.matches(path));
    const route = matching.find(({ method }) => method === verb);
    const call = guards.open(lanes?.name ?? route?.name ?? "unknown", head);
    const exchange = { call, request, response };
    ("stream" in response ? response.stream : response).once("close", () => guards.close(call));
    const headers = { [REQUEST_ID_HEADER]: call.requestId, ...guards.site.corsHeaders(head.headers.origin) };
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const serve = (): Promise<void> =>
      lanes?.connect(exchange) ??
      (route ? serveRoute(route, exchange, guards) : serveNothing(exchange, matching, guards, options));
    const target = lanes ?? route;
    const upstream = target && upstreamFor(target);
    const served = upstream
      ? forward(exchange, target.access, upstream, guards).then(
          (done) => (done ? undefined : serve()),
          (error) => refuse(exchange, guards.explain(error, call), route?.encodeError),
        )
      : serve();
    served.catch((error) => {
      // Writing fails when the client has gone, which its call hears of a moment later.
      setImmediate(() => guards.explain(error, call));
      response.destroy();
    });
  }

  return {
    http1(request, response) {
      dispatch(request, response, { headers: request.headers, isHttp2: false, ...peerOf(request.socket) });
    },
    http2(stream, headers) {
      stream.on("error", ignore);
      const { encrypted, remoteAddress } = peerOfStream(stream);
      const head = { headers, isHttp2: true, encrypted, remoteAddress };
      const lanes = rpcs.get(headers[":path"] ?? "");
      if (lanes?.fast && !options.withoutFastLane && !upstreamFor(lanes) && fitsFastLane(headers)) {
        const call = guards.open(lanes.name, head);
        stream.on("close", () => guards.close(call));
        lanes.fast(stream, call).catch((error) => stream.destroy(guards.explain(error, call)));
      } else {
        dispatch(new Http2ServerRequest(stream, headers, {}, []), new Http2ServerResponse(stream), head);
      }
    },
  };
}

/** Answers a CORS preflight, a wrong method or an unknown path. */
async function serveNothing(
  exchange: Exchange,
  otherMethods: readonly Route[],
  guards: GuardChain,
  { otherwise }: GatewayOptions,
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
    const problem = `this server has no ${path}`;
    throw otherwise ?? new Refusal(isGrpc ? "unimplemented" : "not-found", problem);
  } catch (thrown) {
    await refuse(exchange, guards.explain(thrown, call));
  }
}

/** Answers with an error, in the caller's protocol, without reading the request. */
async function refuse(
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

function ignore(): void {}

function peerOf(socket: Socket | undefined): Peer {
  return {
    encrypted: Reflect.get(socket ?? {}, "encrypted") === true,
    remoteAddress: socket?.remoteAddress ?? "",
  };
}

const peers = new WeakMap<object, Peer>();

/** A session's socket is a proxy, and slow to ask for every call. */
function peerOfStream({ session }: ServerHttp2Stream): Peer {
  if (!session) return peerOf(undefined);
  const peer = peers.get(session) ?? peerOf(session.socket);
  peers.set(session, peer);
  return peer;
}
