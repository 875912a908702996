import { once } from "node:events";
import {
  createServer as createHttp1Server,
  type IncomingMessage,
  METHODS,
  type ServerResponse,
} from "node:http";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer, type Server as TlsServer } from "node:tls";
import { DEFAULT_LIMITS } from "../guards/limits.js";
import type { Http2Side } from "../http2/side.js";
import { formatHostPort, type HostPort } from "./address.js";

export interface TlsIdentity {
  /** PEM, with any intermediate certificates after the server's own. */
  readonly cert: string;
  readonly key: string;
}

export interface Protocols {
  readonly http2: Http2Side;
  /** Without it, a port takes only cleartext HTTP/2, and accepts connections faster. */
  http1?(request: IncomingMessage, response: ServerResponse): void;
}

export interface Listener {
  readonly port: number;
  /** For the connections that come from now on. */
  renew(tls: TlsIdentity): void;
  /** Takes no more connections, and cuts those that are still busy after the grace period. */
  close(graceMs: number): Promise<void>;
}

const GREETING_TIMEOUT_MS = 30_000;
const HTTP2_PREFACE = "PRI ";
const TLS_HANDSHAKE = 0x16;
const IDLE_SWEEP_MS = 20;
const BACKLOG = 4096;

/** One port for HTTP/1.1 and HTTP/2, told apart by a connection's first bytes. */
export async function listen(
  at: HostPort,
  { http2, http1: onRequest }: Protocols,
  tls?: TlsIdentity,
  maxConnections = DEFAULT_LIMITS.connections,
): Promise<Listener> {
  const http1 = createHttp1Server({ headersTimeout: GREETING_TIMEOUT_MS }, onRequest);
  // Without this, a server that never listens itself does not time its headers out.
  http1.emit("listening");
  const accept = (socket: Socket, isHttp2: boolean): void =>
    isHttp2 ? http2.accept(socket) : void http1.emit("connection", socket);
  const secure = tls && createTlsSide(tls, accept);

  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true, keepAlive: true }, (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
    if (!onRequest) return accept(socket, true);
    peek(socket, (greeting) => {
      if (secure && greeting[0] === TLS_HANDSHAKE) secure.emit("connection", socket);
      else accept(socket, isForHttp2(greeting.toString("latin1")));
    });
  });
  server.maxConnections = maxConnections;
  await once(server.listen({ ...at, backlog: BACKLOG }), "listening").catch((error) => {
    http1.close();
    throw new Error(`cannot listen on ${formatHostPort(at)}: ${whyNot(error)}`, { cause: error });
  });
  // A failed accept, as when file descriptors run out, costs that connection alone.
  server.on("error", () => {});

  async function close(graceMs: number): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    http1.close();
    http2.goAway();
    const cut = setTimeout(() => {
      for (const socket of sockets) socket.destroy();
    }, graceMs);
    const sweep = setInterval(() => http1.closeIdleConnections(), IDLE_SWEEP_MS);
    await closed;
    clearInterval(sweep);
    clearTimeout(cut);
  }
  return {
    port: (server.address() as AddressInfo).port,
    renew: (next) => secure?.setSecureContext(next),
    close,
  };
}

function createTlsSide(tls: TlsIdentity, accept: (socket: Socket, isHttp2: boolean) => void): TlsServer {
  const options = { ...tls, ALPNProtocols: ["h2", "http/1.1"], handshakeTimeout: GREETING_TIMEOUT_MS };
  const server = createTlsServer(options, (socket) => accept(socket, socket.alpnProtocol === "h2"));
  return server.on("tlsClientError", (_error, socket) => socket.destroy());
}

/** A word that starts no request of HTTP/1.1 is a damaged preface, which HTTP/2 says how to refuse. */
function isForHttp2(greeting: string): boolean {
  return (
    greeting === HTTP2_PREFACE ||
    (/^[A-Z]+$/.test(greeting) && !METHODS.some((method) => method.startsWith(greeting)))
  );
}

function peek(socket: Socket, onGreeting: (greeting: Buffer) => void): void {
  const drop = (): void => void socket.destroy();
  const timer = setTimeout(drop, GREETING_TIMEOUT_MS);
  const look = (): void => {
    const greeting: Buffer | null = socket.read(HTTP2_PREFACE.length);
    if (!greeting) return;
    clearTimeout(timer);
    socket.off("readable", look);
    if (greeting.length < HTTP2_PREFACE.length) {
      drop();
      return;
    }
    socket.unshift(greeting);
    onGreeting(greeting);
  };
  socket.on("error", drop).on("readable", look);
  socket.once("close", () => clearTimeout(timer));
}

function whyNot(error: NodeJS.ErrnoException): string {
  const reasons: Record<string, string> = {
    EADDRINUSE: "the port is in use",
    EADDRNOTAVAIL: "that is not an address of this machine",
    EACCES: "this user may not open that port",
    ENOTFOUND: "there is no such host",
  };
  return reasons[error.code ?? ""] ?? error.message;
}
