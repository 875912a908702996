import {
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import {
  CONNECTION_WINDOW_BYTES,
  dropWhenSilent,
  type Http2Side,
  MAX_STREAMS_PER_CONNECTION,
  MAX_UNSENT_BYTES,
  STREAM_WINDOW_BYTES,
} from "./side.js";

export function createNodeSide(
  onStream: (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => void,
): Http2Side {
  const sessions = new Set<ServerHttp2Session>();
  const server = createServer({
    // Node's default of 10 MB lets a few stalled watches get new calls on their connection refused.
    maxSessionMemory: MAX_UNSENT_BYTES / 2 ** 20,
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
    accept: (socket) => void server.emit("connection", socket),
    goAway() {
      for (const session of sessions) session.close();
    },
  };
}
