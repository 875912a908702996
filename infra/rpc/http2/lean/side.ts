import type { Socket } from "node:net";
import { type Http2Side, PING_INTERVAL_MS } from "../side.js";
import { Connection, type OnCall } from "./connection.js";

/**
 * HTTP/2 for ports that carry only cleartext gRPC. `node:http2` spends more on an empty call than the peers'
 * servers do on a whole one. `serve` gives what takes a new connection's calls.
 */
export function createLeanSide(serve: (socket: Socket) => OnCall): Http2Side {
  const connections = new Set<Connection>();
  let timer: NodeJS.Timeout | undefined;
  const pingAll = (): void => {
    for (const connection of connections) connection.ping();
  };
  return {
    accept(socket) {
      const connection = new Connection(socket, serve(socket));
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
