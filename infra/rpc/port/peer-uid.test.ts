import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listenerUids, peerUid } from "./peer-uid.js";

test.skipIf(process.platform !== "linux").each([
  ["127.0.0.1", "127.0.0.1"],
  ["127.0.0.1", "::ffff:127.0.0.1"],
  ["::1", "::1"],
])("a port at %s knows a caller of %s, but not once the kernel holds its socket", async (host, dialled) => {
  const server = createServer({ pauseOnConnect: true, allowHalfOpen: true }).listen(0, host);
  await once(server, "listening");
  const client = connect(server.address().port, dialled);
  const [socket] = await once(server, "connection");
  onTestFinished(() => void server.close() || void socket.destroy());
  expect(await peerUid(socket)).toBe(process.getuid());
  await once(client.destroy(), "close");
  expect(await peerUid(socket)).toBeUndefined();
});

test.skipIf(process.platform !== "linux")(
  "a crowd that fills many pages of both tables is known",
  async () => {
    const sockets = [];
    const server = createServer((socket) => sockets.push(socket)).listen(0, "127.0.0.1");
    await once(server, "listening");
    const { port } = server.address();
    const clients = Array.from({ length: 200 }, (_, n) =>
      connect(port, n % 2 ? "127.0.0.1" : "::ffff:127.0.0.1"),
    );
    onTestFinished(() => {
      server.close();
      for (const socket of [...sockets, ...clients]) socket.destroy();
    });
    await expect.poll(() => sockets.length, { timeout: 30_000 }).toBe(200);
    expect(await Promise.all(sockets.map(peerUid))).toEqual(Array(200).fill(process.getuid()));
    expect(await listenerUids(port)).toEqual([process.getuid()]);
  },
);
