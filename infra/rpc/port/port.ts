import { hostname } from "node:os";
import { Refusal } from "../../../domain/refusal.js";
import { withCause } from "../../../domain/text.js";
import type { Door } from "../door.js";
import type { Upstream } from "../forward/upstream.js";
import { createGateway, type Gateway, type GatewayOptions } from "../gateway.js";
import { GuardChain, type GuardOptions } from "../guards/chain.js";
import { createLeanSide } from "../http2/lean/side.js";
import { createNodeSide } from "../http2/node-side.js";
import { healthDoor } from "../standard/health.js";
import { reflectionDoor } from "../standard/reflection.js";
import { formatHostPort, type HostPort, isEveryInterface, isLoopback } from "./address.js";
import { type Listener, listen, type Protocols, type TlsIdentity } from "./listener.js";
import { type Admission, screened } from "./tokenless.js";

export interface PortOptions
  extends Omit<GuardOptions, "requireTls">,
    Pick<GatewayOptions, "withoutFastLane"> {
  readonly listen: HostPort;
  readonly tls?: TlsIdentity;
  /** Over HTTP/2 the port takes only gRPC, which it serves for less. It has no TLS, and forwards nothing. */
  readonly lean?: boolean;
  /** For a port that asks for no token. */
  readonly admission?: Admission;
  /** Served until `serve` is called. */
  readonly doorsAtStart?: readonly Door[];
}

export interface Port {
  /** As bound, so never 0. */
  readonly port: number;
  /** The URL at which this machine reaches the port. */
  readonly address: string;
  /** The URL at which other machines are likely to reach it. */
  readonly publicAddress: string;
  /** Those that it serves now, the standard ones too. */
  readonly doors: readonly Door[];
  /** Says how far the server has come, at `/readyz` and to callers, until `serve` is called. */
  starting(progress: string): void;
  /** Until this is called, the port is alive but not ready, and answers UNAVAILABLE. */
  serve(doors: readonly Door[], isReady?: () => boolean, upstream?: Upstream): void;
  readonly renew: Listener["renew"];
  /** Ends streams and long polls with UNAVAILABLE, and lets other calls finish. */
  close(): Promise<void>;
}

const SHUTDOWN_GRACE_MS = 1500;

/** Opens a listener with its own guard chain, health checks and reflection. */
export async function openPort(options: PortOptions): Promise<Port> {
  const { host } = options.listen;
  const guards = new GuardChain({
    ...options,
    allowedHosts: [host, ...(options.allowedHosts ?? [])],
    requireTls: options.tls !== undefined,
  });
  let served: Door[] = [];
  const gatewayAtStart = (progress = ""): Gateway => {
    served = [...(options.doorsAtStart ?? []), healthDoor([], () => false, progress)];
    const otherwise = new Refusal("unavailable", withCause("the server is starting", progress));
    return createGateway(served, guards, { otherwise });
  };
  let gateway = gatewayAtStart();
  const http2 = options.lean
    ? createLeanSide(
        ({ remoteAddress = "" }) =>
          (stream, headers) =>
            gateway.grpc(stream, { headers, isHttp2: true, encrypted: false, remoteAddress }),
        options.logger,
      )
    : createNodeSide((stream, headers) => gateway.http2(stream, headers));
  const protocols: Protocols = { http2, http1: (request, response) => gateway.http1(request, response) };
  const listener = await listen(
    options.listen,
    options.admission ? screened(protocols, options.listen, options.admission, options.logger) : protocols,
    options.tls,
    guards.limits.connections,
  );
  const scheme = options.tls && !(options.plainOnLoopback && isLoopback(host)) ? "https" : "http";
  const url = (name: string): string => `${scheme}://${formatHostPort({ host: name, port: listener.port })}`;
  let closing: Promise<void> | undefined;

  return {
    port: listener.port,
    address: url(isEveryInterface(host) ? "127.0.0.1" : host),
    publicAddress: url(isEveryInterface(host) ? hostname() : host),
    get doors() {
      return served;
    },
    starting: (progress) => {
      gateway = gatewayAtStart(progress);
    },
    serve: (doors, isReady = () => true, upstream = undefined) => {
      served = withStandardDoors(doors, isReady);
      gateway = createGateway(served, guards, { ...options, upstream });
    },
    renew: listener.renew,
    close: () => {
      guards.shutDown();
      closing ??= listener.close(SHUTDOWN_GRACE_MS);
      return closing;
    },
  };
}

export function withStandardDoors(doors: readonly Door[], isReady: () => boolean): Door[] {
  const all = [...doors, answeredHere(healthDoor(doors, isReady))];
  return [...all, answeredHere(reflectionDoor(all))];
}

function answeredHere(door: Door): Door {
  const services = door.services?.map(({ descriptor, rpcs }) => ({
    descriptor,
    rpcs: rpcs.map((rpc) => ({ ...rpc, isQuery: true })),
  }));
  return { ...door, services };
}
