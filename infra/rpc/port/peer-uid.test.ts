import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { peerUid } from "./peer-uid.js";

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
