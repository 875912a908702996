import type { IncomingMessage, ServerResponse } from "node:http";
import {
  Http2ServerRequest,
  Http2ServerResponse,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import type { Refusal } from "../../domain/refusal.js";
import { ignore } from "../support/async.js";
import type { Door } from "./door.js";
import type { Exchange } from "./exchange.js";
import { forward } from "./forward/proxy.js";
import type { Upstream } from "./forward/upstream.js";
import type { RequestHead } from "./guards/call.js";
import { type GuardChain, REQUEST_ID_HEADER } from "./guards/chain.js";
import { pathOf, type Route, serveRoute } from "./http/route.js";
import { NodeStream } from "./http2/node-stream.js";
import type { CallStream } from "./http2/stream.js";
import { fitsFastLane, isBinaryGrpc } from "./lanes/fast.js";
import { refuse, refuseStream, serveNothing } from "./refusals.js";
import { createRouting, type Lanes } from "./routing.js";

export interface GatewayOptions {
  /** The answer for a path that no door serves, if not that there is no such thing. */
  readonly otherwise?: Refusal;
  /** Where calls other than queries go while this server is not the writer. */
  readonly upstream?: Upstream | undefined;
  /** Lets a test compare the lanes. */
  readonly withoutFastLane?: boolean;
}

export interface Gateway {
  http1(request: IncomingMessage, response: ServerResponse): void;
  http2(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
  /** For a stream that can take only the fast lane. */
  grpc(stream: CallStream, head: RequestHead): void;
}

type Peer = Pick<RequestHead, "encrypted" | "remoteAddress">;

/** Hands each request to the RPC or route that it names. */
export function createGateway(doors: readonly Door[], guards: GuardChain, options: GatewayOptions): Gateway {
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
      (route
        ? serveRoute(route, exchange, guards)
        : serveNothing(exchange, matching, guards, options.otherwise));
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

  function grpc(stream: CallStream, head: RequestHead): void {
    const path = head.headers[":path"]?.toString() ?? "";
    const lanes = isBinaryGrpc(head.headers) ? rpcs.get(path) : undefined;
    const call = guards.open(lanes?.name ?? "unknown", head);
    stream.onClose = () => guards.close(call);
    if (!lanes) {
      refuseStream(stream, call, guards, options.otherwise);
      return;
    }
    lanes.fast(stream, call).catch((error) => {
      guards.explain(error, call);
      stream.reset();
    });
  }

  return {
    grpc,
    http1(request, response) {
      dispatch(request, response, { headers: request.headers, isHttp2: false, ...peerOf(request.socket) });
    },
    http2(stream, headers) {
      stream.on("error", ignore);
      const { encrypted, remoteAddress } = peerOfStream(stream);
      const head = { headers, isHttp2: true, encrypted, remoteAddress };
      const lanes = rpcs.get(headers[":path"] ?? "");
      if (lanes && !options.withoutFastLane && !upstreamFor(lanes) && fitsFastLane(headers)) {
        grpc(new NodeStream(stream), head);
      } else {
        dispatch(new Http2ServerRequest(stream, headers, {}, []), new Http2ServerResponse(stream), head);
      }
    },
  };
}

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
