// Damaged input, from a seed. `npm run test:long` runs far more of it.
import { EventEmitter } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { HELLO, leanServer, opening, REQUEST, rawClient } from "../../testing/frames.js";
import { Connection } from "./connection.js";
import { Fault, Flag, Frame, frame, Setting, settingsFrame, uint32, Violation } from "./frames.js";
import { encodeHeaders, HeaderDecoder } from "./hpack.js";

const numRuns = Number(process.env.MUSTER_TEST_RUNS ?? 3_000);
const latin1 = (hex) => Buffer.from(hex, "hex").toString("latin1");
/** The requests of RFC 7541, C.4, which use Huffman's code and the table. */
const BLOCKS = [
  "828684418cf1e3c2e5f23a6ba0ab90f4ff",
  "828684be5886a8eb10649cbf",
  "828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf",
].map(latin1);

const SESSION = [
  settingsFrame([[Setting.INITIAL_WINDOW_SIZE, 3]]),
  ...BLOCKS.map((block, at) => frame(Frame.HEADERS, Flag.END_HEADERS, 2 * at + 1, block)),
  frame(Frame.DATA, Flag.PADDED, 1, "\x02abc\0\0"),
  frame(Frame.HEADERS, Flag.PADDED | Flag.PRIORITY, 7, `\x01${uint32(1)}x${encodeHeaders(REQUEST)}\0`),
  frame(Frame.CONTINUATION, Flag.END_HEADERS, 7, encodeHeaders({ "content-length": "2" })),
  frame(Frame.DATA, Flag.END_STREAM, 7, "ab"),
  frame(Frame.PRIORITY, 0, 3, `${uint32(1)}x`),
  frame(Frame.WINDOW_UPDATE, 0, 3, uint32(99)),
  frame(Frame.RST_STREAM, 0, 5, uint32(Fault.CANCEL)),
  opening(1, Flag.END_STREAM, { "x-trailer": "1" }),
  frame(Frame.PING, 0, 0, "12345678"),
  frame(Frame.GOAWAY, 0, 0, uint32(0) + uint32(0)),
].join("");

const byte = fc.oneof(fc.nat(255), fc.nat(9), fc.constantFrom(0x3f, 0x7f, 0x80, 0xff));
/** Each edit removes up to two bytes, and puts up to two in their place. */
const edits = fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(2), fc.array(byte, { maxLength: 2 })), {
  maxLength: 4,
});

function damaged(text, changes) {
  const bytes = [...Buffer.from(text, "latin1")];
  for (const [at, removed, added] of changes) bytes.splice(at % (bytes.length + 1), removed, ...added);
  return Buffer.from(bytes);
}

/** What a connection makes of the bytes, in packets of one size. */
function serve(bytes, packet) {
  const seen = { sent: "", failures: [], calls: [], open: 0 };
  const write = (text) => (seen.sent += text);
  const socket = Object.assign(new EventEmitter(), { writable: true, writableLength: 0, write, end() {} });
  const onCall = (stream, headers) => {
    stream.onClose = () => seen.open--;
    seen.open++;
    if (seen.calls.push(headers) % 4 === 2) stream.end({}, Buffer.alloc(10));
  };
  const connection = new Connection(socket, onCall, (error) => seen.failures.push(error));
  socket.emit("data", Buffer.from(HELLO, "latin1"));
  for (let at = 0; at < bytes.length; at += packet) socket.emit("data", bytes.subarray(at, at + packet));
  connection.goAway(Fault.CANCEL);
  socket.emit("close");
  return seen;
}

test("a damaged session is served or refused alike in any packets, and every call is closed once", () => {
  expect(serve(damaged(SESSION, []), 999).calls).toHaveLength(4);
  fc.assert(
    fc.property(edits, fc.integer({ min: 1, max: 40 }), (changes, packet) => {
      const bytes = damaged(SESSION, changes);
      const whole = serve(bytes, bytes.length);
      expect(whole).toMatchObject({ failures: [], open: 0 });
      expect(serve(bytes, packet)).toEqual(whole);
    }),
    { numRuns },
  );
});

test("a damaged header block gives sound fields, none, or a violation", () => {
  fc.assert(
    fc.property(fc.tuple(edits, edits, edits), (changes) => {
      const decoder = new HeaderDecoder();
      try {
        for (const [at, block] of BLOCKS.entries()) {
          const headers = decoder.decode(damaged(block, changes[at])) ?? {};
          expect(Object.keys(headers).join("")).not.toMatch(/[^!-@^-~]/);
          expect(Object.values(headers).join("")).not.toMatch(/[\0\r\n]/);
        }
      } catch (error) {
        if (!(error instanceof Violation)) throw error;
      }
    }),
    { numRuns },
  );
});

test.each(["its handler", "the end of its call"])(
  "a throw in %s ends one connection, and is logged",
  async (where) => {
    const bug = new Error("a planted bug");
    const fail = () => {
      throw bug;
    };
    const server = await leanServer((stream, { ":path": path }) => {
      if (path !== "/bug") return;
      if (where === "its handler") fail();
      stream.onClose = fail;
    });
    const bystander = rawClient(server, HELLO + opening(1));
    await bystander.settled();
    const client = rawClient(server, HELLO + opening(1, 0, { ...REQUEST, ":path": "/bug" }));
    await client.settled();
    client.socket.destroy();
    await expect.poll(() => server.failures, { timeout: 30_000 }).toEqual([bug]);
    await bystander.settled();
    expect([bystander.socket.closed, server.calls.map(({ stream }) => stream.isOver)]).toEqual([
      false,
      [false, true],
    ]);
  },
);
