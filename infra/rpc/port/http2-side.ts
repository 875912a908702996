import {
  createServer,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";

const PING_INTERVAL_MS = 30_000;
/** Node's default of 10 MB lets a few stalled watches get new calls on their connection refused. */
const MAX_SESSION_MEMORY_MB = 256;
const MAX_STREAMS_PER_CONNECTION = 4096;
const CONNECTION_WINDOW_BYTES = 4 << 20;
const STREAM_WINDOW_BYTES = 1 << 18;

export interface Http2Side {
  readonly server: Http2Server;
  /** Tells every client to open no more streams, and closes each connection once it has none. */
  goAway(): void;
}

export function createHttp2Side(
  onStream: (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => void,
): Http2Side {
  const sessions = new Set<ServerHttp2Session>();
  const server = createServer({
    maxSessionMemory: MAX_SESSION_MEMORY_MB,
    settings: { maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION, initialWindowSize: STREAM_WINDOW_BYTES },
  });
  server.on("stream", onStream);
  server.on("session", (session) => {
    sessions.add(session);
    session.once("close", () => sessions.delete(session));
    session.once("remoteSettings", () => {
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    dropWhenSilent(session);
  });
  return {
    server,
    goAway() {
      for (const session of sessions) session.close();
    },
  };
}

/** A client that vanishes sends no reset, so its streams would stay open for ever. */
function dropWhenSilent(session: ServerHttp2Session): void {
  let unanswered = 0;
  const timer = setInterval(() => {
    if (session.destroyed) return;
    // One missed answer may be our own stall, and some gRPC clients read an idle connection only rarely.
    if (++unanswered > 3) return session.destroy();
    session.ping((error) => {
      if (!error) unanswered = 0;
    });
  }, PING_INTERVAL_MS).unref();
  session.once("close", () => clearInterval(timer));
}
