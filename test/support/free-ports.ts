import { randomInt } from "node:crypto";
import { createServer, type Server } from "node:net";

/**
 * Ports for a process that must know them in advance, or get them back after a restart. They lie below
 * the ephemeral range, where no outgoing connection or listener on port 0 can take them meanwhile.
 */
export async function freePorts(count: number) {
  const held = new Map<number, Server>();
  while (held.size < count) {
    const port = randomInt(10_000, 30_000);
    const server = createServer();
    const free = await new Promise((resolve) => {
      server.once("error", () => resolve(false)).listen(port, "127.0.0.1", () => resolve(true));
    });
    if (free) held.set(port, server);
  }
  await Promise.all([...held.values()].map((server) => new Promise((resolve) => server.close(resolve))));
  return [...held.keys()];
}
