import type { Socket } from "node:net";
import type { Logger } from "../../../support/logger.js";
import { type Http2Side, PING_INTERVAL_MS } from "../side.js";
import type { CallStream } from "../stream.js";
import { Connection, type OnCall } from "./connection.js";

const NOT_GRPC = Buffer.from("Over HTTP/2 this port takes only gRPC.\n");

/** With the status that gRPC's specification asks for, once the request has been read. */
async function refuse(stream: CallStream): Promise<void> {
  for (const { body } = stream; body.state === "open"; await body.more()) body.take();
  stream.respond({ ":status": "415", "content-type": "text/plain" });
  stream.end({}, NOT_GRPC);
}

/**
 * HTTP/2 for ports that carry only cleartext gRPC. `node:http2` spends more on an empty call than the peers'
 * servers do on a whole one. `serve` gives what takes a new connection's calls.
 */
export function createLeanSide(serve: (socket: Socket) => OnCall, logger: Logger): Http2Side {
  const connections = new Set<Connection>();
  let timer: NodeJS.Timeout | undefined;
  const onFailure = (err: unknown): void => logger.error({ err }, "an HTTP/2 connection failed");
  const pingAll = (): void => {
    for (const connection of connections) connection.ping();
  };
  return {
    accept(socket) {
      const onCall = serve(socket);
      const connection = new Connection(
        socket,
        (stream, headers) =>
          headers["content-type"]?.startsWith("application/grpc")
            ? onCall(stream, headers)
            : void refuse(stream),
        onFailure,
      );
      if (connections.add(connection).size === 1) timer = setInterval(pingAll, PING_INTERVAL_MS).unref();
      socket.on("close", () => {
        connections.delete(connection);
        if (connections.size === 0) clearInterval(timer);
      });
    },
    goAway() {
      for (const connection of connections) connection.goAway();
    },
  };
}
