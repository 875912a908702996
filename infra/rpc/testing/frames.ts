// A client that sends HTTP/2 frames byte for byte as given, to a lean server.
import { once } from "node:events";
import { connect } from "node:net";
import { onTestFinished, vi } from "vitest";
import { Flag, Frame, frame, headerFrames, PREFACE, settingsFrame } from "../http2/lean/frames.js";
import { encodeHeaders } from "../http2/lean/hpack.js";
import { createLeanSide } from "../http2/lean/side.js";
import { listen } from "../port/listener.js";

export const REQUEST = {
  ":method": "POST",
  ":scheme": "http",
  ":path": "/",
  "content-type": "application/grpc",
};
export const HELLO = PREFACE + settingsFrame([]);

export const opening = (id, flags = 0, headers = REQUEST) => headerFrames(id, flags, encodeHeaders(headers));

/** With no `onCall`, it leaves each call open. */
export async function leanServer(onCall = (_stream, _headers) => {}) {
  const [calls, sockets, failures] = [[], [], []];
  const http2 = createLeanSide(
    (socket) => {
      sockets.push(socket);
      return (stream, headers) => {
        calls.push({ stream, headers });
        onCall(stream, headers);
      };
    },
    { error: ({ err }) => failures.push(err) },
  );
  const listener = await listen({ host: "127.0.0.1", port: 0 }, { http2 });
  onTestFinished(() => listener.close(0));
  return { ...listener, calls, sockets, failures, address: `http://127.0.0.1:${listener.port}` };
}

export function rawClient({ port }, greeting = HELLO) {
  const socket = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  const frames = [];
  let unread = Buffer.alloc(0);
  socket.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 9 && unread.length >= 9 + unread.readUIntBE(0, 3)) {
      const end = 9 + unread.readUIntBE(0, 3);
      frames.push({
        type: unread[3],
        flags: unread[4],
        id: unread.readUInt32BE(5),
        payload: unread.subarray(9, end),
      });
      unread = unread.subarray(end);
    }
  });
  const send = (text) => socket.write(text, "latin1");
  const all = (type) => frames.filter((each) => each.type === type);
  send(greeting);
  return {
    socket,
    send,
    all,
    closed: once(socket, "close").catch(() => {}),
    /** Resolves once the server has answered all that was sent, or has hung up. */
    async settled() {
      const before = all(Frame.PING).length;
      send(frame(Frame.PING, 0, 0, "settled?"));
      const isAnswered = () =>
        all(Frame.PING)
          .slice(before)
          .some(({ flags }) => flags === Flag.ACK);
      await vi.waitUntil(() => socket.closed || isAnswered(), { interval: 1, timeout: 30_000 });
    },
  };
}
