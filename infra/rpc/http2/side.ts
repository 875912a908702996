import type { Http2Session } from "node:http2";
import type { Socket } from "node:net";

export const MAX_STREAMS_PER_CONNECTION = 4096;
export const CONNECTION_WINDOW_BYTES = 4 << 20;
export const STREAM_WINDOW_BYTES = 1 << 18;
/** How much a connection may hold for a client that does not take it. */
export const MAX_UNSENT_BYTES = 256 * 2 ** 20;

/** A client that vanishes sends no reset, so its streams would stay open for ever. */
export const PING_INTERVAL_MS = 30_000;
/** One missed answer may be our own stall, and some gRPC clients read an idle connection only rarely. */
export const MAX_UNANSWERED_PINGS = 3;

/** What speaks HTTP/2 on a listener's connections. */
export interface Http2Side {
  accept(socket: Socket): void;
  /** Tells every client to open no more streams, and closes each connection once it has none. */
  goAway(): void;
}

export function dropWhenSilent(
  session: Http2Session,
  everyMs = PING_INTERVAL_MS,
  most = MAX_UNANSWERED_PINGS,
): void {
  let unanswered = 0;
  const timer = setInterval(() => {
    if (++unanswered > most) session.destroy();
    if (session.destroyed || session.connecting) return;
    session.ping((error) => {
      if (!error) unanswered = 0;
    });
  }, everyMs).unref();
  session.once("close", () => clearInterval(timer));
}
