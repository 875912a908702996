import { once } from "node:events";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { HELLO, leanServer, opening, REQUEST, rawClient } from "../../testing/frames.js";
import {
  CONNECTION_WINDOW_BYTES,
  MAX_STREAMS_PER_CONNECTION,
  MAX_UNSENT_BYTES,
  PING_INTERVAL_MS,
  STREAM_WINDOW_BYTES,
} from "../side.js";
import { Fault, Flag, Frame, frame, Setting, settingsFrame, uint32 } from "./frames.js";
import { encodeHeaders } from "./hpack.js";

const SLOW = { timeout: 30_000, interval: 5 };
const FULL = "x".repeat(16_384);
const data = (id, bytes) => frame(Frame.DATA, 0, id, FULL).repeat(bytes / FULL.length);
const grant = (id, bytes) => frame(Frame.WINDOW_UPDATE, 0, id, uint32(bytes));
const cancel = (id) => frame(Frame.RST_STREAM, 0, id, uint32(Fault.CANCEL));
const ids = (count) => Array.from({ length: count }, (_, index) => 2 * index + 1);
const resets = (client) =>
  client.all(Frame.RST_STREAM).map(({ id, payload }) => [id, payload.readUInt32BE()]);
const received = (client, id) =>
  Buffer.concat(client.all(Frame.DATA).flatMap((each) => (each.id === id ? each.payload : [])));

test.each([
  ["too long a frame", Fault.FRAME_SIZE, frame(Frame.DATA, 0, 1, `${FULL}x`)],
  ["a short ping", Fault.FRAME_SIZE, frame(Frame.PING, 0, 0, "x")],
  ["half a setting", Fault.FRAME_SIZE, frame(Frame.SETTINGS, 0, 0, "xxx")],
  ["too small a frame size", Fault.PROTOCOL, settingsFrame([[Setting.MAX_FRAME_SIZE, 1]])],
  ["an even stream", Fault.PROTOCOL, opening(2)],
  ["a stream opened twice", Fault.PROTOCOL, opening(1)],
  ["data on a stream that was never opened", Fault.PROTOCOL, frame(Frame.DATA, 0, 3)],
  ["data after the end", Fault.STREAM_CLOSED, frame(Frame.DATA, Flag.END_STREAM, 1).repeat(2)],
  ["more padding than frame", Fault.PROTOCOL, frame(Frame.DATA, Flag.PADDED, 1, "\x09abc")],
  ["data after a cancel", Fault.STREAM_CLOSED, cancel(1) + frame(Frame.DATA, 0, 1)],
  ["a stream below the last", Fault.PROTOCOL, opening(7) + opening(5)],
  ["a stream that depends on itself", Fault.PROTOCOL, frame(Frame.PRIORITY, 0, 1, `${uint32(1)}x`)],
  ["trailers with a path", Fault.PROTOCOL, opening(1, Flag.END_STREAM)],
  [
    "less than the content-length",
    Fault.PROTOCOL,
    opening(3, Flag.END_STREAM, { ...REQUEST, "content-length": "1" }),
  ],
  ["a push", Fault.PROTOCOL, frame(Frame.PUSH_PROMISE, 0, 1, uint32(2))],
  ["a frame inside a header block", Fault.PROTOCOL, frame(Frame.HEADERS, 0, 3) + frame(Frame.DATA, 0, 1)],
  [
    "a header block with no end",
    Fault.ENHANCE_YOUR_CALM,
    frame(Frame.HEADERS, 0, 3) + frame(Frame.CONTINUATION, 0, 3).repeat(8000),
  ],
  ["a header that is in no table", Fault.COMPRESSION, frame(Frame.HEADERS, Flag.END_HEADERS, 3, "\xc0")],
  ["a window that overflows", Fault.FLOW_CONTROL, grant(0, 2 ** 31 - 1)],
  ["more than a stream's window", Fault.FLOW_CONTROL, data(1, STREAM_WINDOW_BYTES + FULL.length)],
  [
    "more than the connection's window",
    Fault.FLOW_CONTROL,
    ids(2 + CONNECTION_WINDOW_BYTES / STREAM_WINDOW_BYTES)
      .slice(1)
      .map((id) => opening(id) + data(id, STREAM_WINDOW_BYTES))
      .join(""),
  ],
])("%s ends the connection and its calls, with a reason", async (_name, fault, frames) => {
  const server = await leanServer();
  const client = rawClient(server, HELLO + opening(1) + frames);
  await client.closed;
  const [{ payload }] = client.all(Frame.GOAWAY);
  expect([payload.readUInt32BE(4), payload.length > 16]).toEqual([fault, true]);
  expect(server.calls[0].stream).toMatchObject({ isOver: true, body: { state: "cut" } });
});

test("a client of HTTP/1.1 is told what the port takes", async () => {
  const client = rawClient(await leanServer(), "GET / HTTP/1.1\r\n\r\n");
  await client.closed;
  expect(client.all(Frame.GOAWAY)[0].payload.toString()).toContain("takes gRPC over cleartext HTTP/2");
});

test("a request reads the same however it is padded, continued and cut into packets", async () => {
  const server = await leanServer();
  const block = encodeHeaders({ ...REQUEST, "x-note": "hello" });
  const property = fc.asyncProperty(
    fc.nat(block.length),
    fc.nat(255),
    fc.array(fc.nat(200)),
    async (split, pad, cuts) => {
      const padded = (content) => String.fromCharCode(pad) + content + "\0".repeat(pad);
      const text = [
        HELLO,
        frame(Frame.HEADERS, Flag.PADDED | Flag.PRIORITY, 1, padded(`\0\0\0\0\x10${block.slice(0, split)}`)),
        frame(Frame.CONTINUATION, Flag.END_HEADERS, 1, block.slice(split)),
        frame(Frame.DATA, Flag.PADDED, 1, padded("ab")),
        frame(99, 0, 1, "unknown"),
        frame(Frame.DATA, 0, 1, "c"),
        opening(1, Flag.END_STREAM, { "x-trailer": "1" }),
      ].join("");
      const client = rawClient(server, "");
      let sent = 0;
      for (const size of cuts) {
        client.send(text.slice(sent, sent + size));
        sent += size;
        await new Promise(setImmediate);
      }
      client.send(text.slice(sent));
      await client.settled();
      const [{ stream, headers }] = server.calls.splice(0);
      expect([headers["x-note"], stream.body.state, stream.body.take().join("")]).toEqual([
        "hello",
        "whole",
        "abc",
      ]);
      client.socket.destroy();
    },
  );
  await fc.assert(property, { numRuns: 50 });
});

test("replies go as far as the client's windows allow, and arrive whole", async () => {
  const reply = Buffer.from(Array.from({ length: 50_000 }, (_, index) => index % 251));
  const server = await leanServer((stream) => {
    stream.respond({ ":status": "200" });
    stream.write(reply.subarray(0, 100));
    stream.end({ "grpc-status": "0" }, reply.subarray(100));
  });
  const step = fc.tuple(fc.constantFrom(0, 1, 3, "setting"), fc.integer({ min: 1, max: 40_000 }));
  const property = fc.asyncProperty(fc.array(step), async (steps) => {
    const streamWindow = (bytes) => settingsFrame([[Setting.INITIAL_WINDOW_SIZE, bytes]]);
    const client = rawClient(
      server,
      HELLO + streamWindow(0) + opening(1, Flag.END_STREAM) + opening(3, Flag.END_STREAM),
    );
    const granted = { 0: 65_535, 1: 0, 3: 0, setting: 0 };
    let before = [0, 0];
    for (const [where, bytes] of [...steps, ["setting", 50_000], [0, 100_000]]) {
      client.send(where === "setting" ? streamWindow(bytes) : grant(where, bytes));
      granted[where] = bytes + (where === "setting" ? 0 : granted[where]);
      await client.settled();
      const got = [1, 3].map((id) => received(client, id).length);
      const most = [1, 3].map((id, index) =>
        Math.max(before[index], Math.min(reply.length, granted[id] + granted.setting)),
      );
      expect(got.every((bytes, index) => bytes <= most[index])).toBe(true);
      expect(got[0] + got[1]).toBe(Math.min(granted[0], most[0] + most[1]));
      before = got;
    }
    expect([1, 3].map((id) => received(client, id).equals(reply))).toEqual([true, true]);
    expect(client.all(Frame.HEADERS).filter(({ flags }) => flags & Flag.END_STREAM)).toHaveLength(2);
    client.socket.destroy();
  });
  await fc.assert(property, { numRuns: 30 });
});

test("room comes back for what was read, cancelled or answered early, so a connection never starves", async () => {
  const server = await leanServer();
  const client = rawClient(server);
  const endings = [
    (stream) => stream.body.take(),
    (_stream, id) => client.send(cancel(id)),
    (stream, id) => {
      stream.end({ ":status": "200" });
      client.send(data(id, STREAM_WINDOW_BYTES / 2));
    },
  ];
  for (const id of ids(120)) {
    client.send(opening(id) + data(id, STREAM_WINDOW_BYTES / 2));
    await client.settled();
    endings[id % 3](server.calls.at(-1).stream, id);
  }
  await client.settled();
  const grants = client.all(Frame.WINDOW_UPDATE).filter(({ id }) => id === 0);
  const window = grants.reduce(
    (sum, { payload }) => sum + payload.readUInt32BE(),
    65_535 - 80 * STREAM_WINDOW_BYTES,
  );
  expect(window).toBeGreaterThan(CONNECTION_WINDOW_BYTES - 65_536);
  expect(window).toBeLessThanOrEqual(CONNECTION_WINDOW_BYTES);
  expect(resets(client).map(([, fault]) => fault)).toEqual(Array(40).fill(Fault.NONE));
});

test("a stream past the limit, or with no path, is refused alone; a burst of cancels harms nothing", async () => {
  const server = await leanServer();
  const most = ids(MAX_STREAMS_PER_CONNECTION);
  const [over, pathless, next] = [2, 4, 6].map((more) => most.at(-1) + more);
  const client = rawClient(server, HELLO + [...most, over].map((id) => opening(id)).join(""));
  client.send(most.map(cancel).join("") + opening(pathless, 0, { ":method": "POST" }) + opening(next));
  await client.settled();
  expect(resets(client)).toEqual([
    [over, Fault.REFUSED_STREAM],
    [pathless, Fault.PROTOCOL],
  ]);
  expect(server.calls.map(({ stream }) => stream.isOver)).toEqual([...most.map(() => true), false]);
});

test("a closing server finishes its calls, refuses new ones, and then hangs up", async () => {
  const server = await leanServer();
  const client = rawClient(server, HELLO + opening(1, Flag.END_STREAM));
  await client.settled();
  const closed = server.close(600_000);
  client.send(opening(3));
  await client.settled();
  server.calls[0].stream.end({ ":status": "200" });
  await Promise.all([closed, client.closed]);
  expect(client.all(Frame.GOAWAY)[0].payload.toString("latin1")).toBe(uint32(1) + uint32(Fault.NONE));
  expect([resets(client), client.all(Frame.HEADERS).length]).toEqual([[[3, Fault.REFUSED_STREAM]], 1]);
});

test("a client that reads nothing is not read either, until it does", async () => {
  const server = await leanServer();
  const client = rawClient(server);
  await client.settled();
  client.socket.pause();
  const pings = frame(Frame.PING, 0, 0, "12345678").repeat(50_000);
  const [socket] = server.sockets;
  for (let count = 0; count < 100 && !socket.isPaused(); count++) {
    client.send(pings);
    await vi.waitUntil(() => socket.isPaused() || socket.bytesRead > count * pings.length, SLOW);
  }
  expect([socket.isPaused(), socket.writableLength < 2 ** 20]).toEqual([true, true]);
  client.socket.removeAllListeners("data").resume();
  client.send(opening(1));
  await vi.waitUntil(() => server.calls.length === 1, SLOW);
});

test("a client that takes no replies is refused more of them, until it gives some up", async () => {
  const reply = Buffer.alloc(MAX_UNSENT_BYTES / 4);
  const server = await leanServer((stream) => stream.end({ "grpc-status": "0" }, reply));
  const noRoom = settingsFrame([[Setting.INITIAL_WINDOW_SIZE, 0]]);
  const calls = ids(5).map((id) => opening(id));
  const client = rawClient(server, HELLO + noRoom + calls.join("") + cancel(1) + opening(11) + opening(13));
  await client.settled();
  expect(resets(client)).toEqual([9, 13].map((id) => [id, Fault.ENHANCE_YOUR_CALM]));
});

test("a client that answers no ping is dropped", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const server = await leanServer();
  const [silent, lively] = [rawClient(server), rawClient(server)];
  await Promise.all([silent, lively].map(({ socket }) => once(socket, "data")));
  for (let count = 0; count < 4; count++) {
    vi.advanceTimersByTime(PING_INTERVAL_MS);
    lively.send(frame(Frame.SETTINGS, 0, 0));
    while (lively.all(Frame.SETTINGS).length < 3 + count) await once(lively.socket, "data");
  }
  await silent.closed;
  expect([silent.all(Frame.PING).length, lively.socket.closed]).toEqual([3, false]);
});

test("any frames are answered or refused, and every call is closed once", async () => {
  let open = 0;
  const server = await leanServer((stream) => {
    open++;
    stream.onClose = () => open--;
    stream.respond({ ":status": "200" });
    if (open % 2) stream.end({}, Buffer.alloc(70_000));
  });
  const id = fc.constantFrom(0, 1, 2, 3, 5, 2 ** 31 + 1);
  const payload = fc.oneof(
    fc.constantFrom(0, 4, 5, 6, 8).chain((length) => fc.uint8Array({ minLength: length, maxLength: length })),
    fc.uint8Array(),
  );
  const any = fc
    .tuple(fc.nat(10), fc.constantFrom(0, 1, 4, 5, 8, 36, 255), id, payload)
    .map(([type, flags, id, bytes]) => frame(type, flags, id, String.fromCharCode(...bytes)));
  const sound = fc.constantFrom(
    opening(3),
    opening(5, Flag.END_STREAM),
    cancel(1),
    grant(0, 9999),
    grant(1, 9999),
  );
  const property = fc.asyncProperty(fc.array(fc.oneof(any, sound), { maxLength: 6 }), async (frames) => {
    const client = rawClient(server, HELLO + opening(1) + frames.join(""));
    await client.settled();
    expect(client.all(Frame.GOAWAY).length).toBe(Number(client.socket.closed));
    client.socket.destroy();
    await vi.waitUntil(() => open === 0, { ...SLOW, interval: 1 });
  });
  await fc.assert(property, { numRuns: 400 });
});
