import { create, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Fault, Flag, Frame, frame, uint32 } from "../http2/lean/frames.js";
import { Note, waiting } from "../testing/echo.js";
import { HELLO, opening, REQUEST, rawClient } from "../testing/frames.js";
import { as, echoPort, envelope, rawGrpc } from "../testing/port.js";

const LIMITS = { messageBytes: 2000, responseBytes: 1000, nesting: 5, fields: 50, callsPerSecond: 0 };
const note = (fields) => envelope(toBinary(Note, create(Note, fields)));
const nested = (depth) => (depth === 0 ? {} : { inner: nested(depth - 1) });

/** Sends a call down Connect's lane, and the fast one on both servers. Checks that the answers are the same, and returns its status. */
async function everyLane(tighter = {}) {
  const limits = { ...LIMITS, ...tighter };
  const kinds = [{ withoutFastLane: true }, {}, { lean: true }];
  const ports = await Promise.all(kinds.map((kind) => echoPort({ limits, ...kind })));
  const lanes = ports.map(({ address }) => rawGrpc(address));
  return async (chunks, headers = {}, method = "Say") => {
    const all = { ...as(method === "Chat" ? "node" : "ada").headers, "x-request-id": "same", ...headers };
    const answers = await Promise.all(lanes.map((send) => send(`/test.Echo/${method}`, chunks, all)));
    const [connect, ...fast] = answers.map(({ headers: { date, ...headers }, trailers, body }, lane) => [
      Object.entries(headers).sort(),
      Object.entries(trailers).sort(),
      body.toString("hex"),
      ports[lane].logged.length,
    ]);
    expect(fast).toEqual([connect, connect]);
    return Number(answers[0].trailers["grpc-status"]);
  };
}

test.each([
  ["a reply", 0, [note({ text: "hello", numbers: [1, 2] })]],
  ["an empty message", 0, [note({})]],
  ["a message in single bytes", 0, [...note({ text: "who" })].map((byte) => Buffer.from([byte]))],
  ["headers and trailers", 0, [note({ text: "headers" })], { "x-given": "yes" }],
  ["a refusal with a detail", 3, [note({ text: "refuse" })]],
  ["a long refusal", 3, [note({ text: "ramble" })]],
  ["an error with metadata", 10, [note({ text: "abort" })]],
  ["an unexpected error", 13, [note({ text: "crash" })]],
  ["a deadline that passes", 4, [note({ text: "wait" })], { "grpc-timeout": "20m" }],
  ["a deadline that holds", 0, [note({ text: "deadline" })], { "grpc-timeout": "1H" }],
  ["a deadline too far for a timer", 0, [note({ text: "deadline" })], { "grpc-timeout": "99999999H" }],
  ["a bad deadline", 3, [note({})], { "grpc-timeout": "soon" }],
  ["no token", 16, [note({})], { authorization: "" }],
  ["another role", 7, [note({})], {}, "Govern"],
  ["a foreign host", 7, [note({})], { ":authority": "other.example" }],
  ["no message", 12, []],
  ["two messages", 12, [note({}), note({})]],
  ["half a message", 3, [note({ text: "hello" }).subarray(0, 8)]],
  ["bytes after the message", 3, [note({}), Buffer.from([0])]],
  ["a compressed flag with no encoding", 3, [envelope(Buffer.from("x"), 1)]],
  ["text that is not UTF-8", 13, [envelope(Buffer.from([10, 1, 0xff]))]],
  ["too large a request", 8, [envelope(Buffer.alloc(0), 0, 2 ** 32 - 1)]],
  ["too large a reply", 8, [note({ data: Buffer.alloc(1500) })]],
  ["too deep a request", 3, [note(nested(5))]],
  ["too many fields", 8, [note({ items: Array(51).fill({}) })]],
  ["a stream", 0, [note({ count: 500, data: Buffer.alloc(900) })], {}, "Repeat"],
  ["an empty stream", 0, [note({})], {}, "Repeat"],
  ["a stream that ends in a refusal", 3, [note({ count: 2, text: "refuse" })], {}, "Repeat"],
  ["a stream that crashes", 13, [note({ count: 2, text: "crash" })], {}, "Repeat"],
  ["a stream past its deadline", 4, [note({ count: 1, text: "deaf" })], { "grpc-timeout": "500m" }, "Repeat"],
  ["a stream with no request", 12, [], {}, "Repeat"],
  ["a stream with two requests", 12, [note({}), note({})], {}, "Repeat"],
  ["too large a message in a stream", 8, [note({ count: 1, data: Buffer.alloc(1500) })], {}, "Repeat"],
  ["a conversation", 0, [note({ text: "headers" }), note({ text: "who" })], {}, "Chat"],
  ["a long conversation", 0, [Buffer.concat(Array(600).fill(note({ data: Buffer.alloc(900) })))], {}, "Chat"],
  ["a conversation that is refused", 3, [note({}), note({ text: "refuse" }), note({})], {}, "Chat"],
  ["a conversation that is cut short", 3, [note({}), note({ text: "hello" }).subarray(0, 8)], {}, "Chat"],
  ["a conversation with bad text", 13, [note({}), envelope(Buffer.from([10, 1, 0xff]))], {}, "Chat"],
])("the lanes answer alike: %s", async (_name, status, chunks, headers, method) => {
  expect(await (await everyLane())(chunks, headers, method)).toBe(status);
});

test.each([
  ["the rate", { callsPerSecond: 1e-6 }],
  ["a caller's open calls", { openCallsPerCaller: 0 }],
  ["all open calls", { openCalls: 0 }],
  ["the bytes in flight", { bytesInFlight: 100 }],
])("the lanes answer alike past the limit on %s", async (_name, tighter) => {
  expect(await (await everyLane(tighter))([note({ data: Buffer.alloc(200) })])).toBe(14);
});

test("the lanes answer alike to any bytes", async () => {
  const send = await everyLane();
  const bytes = fc.uint8Array({ maxLength: 24 });
  const notes = fc.record({ text: fc.string(), count: fc.nat(), data: bytes }).map(note);
  const chunk = fc.oneof(bytes, bytes.map(envelope), notes);
  await fc.assert(
    fc.asyncProperty(
      fc.array(chunk, { maxLength: 3 }),
      fc.constantFrom("Say", "Chat"),
      async (chunks, method) => {
        await send(chunks, {}, method);
      },
    ),
    { numRuns: 200 },
  );
});

test.each([Fault.NONE, Fault.CANCEL])(
  "a reset with code %i ends a call whose request lies unread",
  async (code) => {
    const { port } = new URL((await echoPort()).address);
    const call = { ":authority": "localhost", ...REQUEST, ":path": "/test.Echo/Chat" };
    const client = rawClient({ port }, HELLO + opening(1, 0, { ...call, ...as("node").headers }));
    client.send(frame(Frame.DATA, 0, 1, note({ text: "wait" }).toString("latin1")));
    await vi.waitUntil(() => waiting.count === 1, 30_000);
    client.send(frame(Frame.SETTINGS, Flag.ACK, 0) + frame(Frame.DATA, 0, 1, "\0".repeat(16_000)).repeat(8));
    await client.settled();
    expect(waiting.count).toBe(1);
    client.send(frame(Frame.RST_STREAM, 0, 1, uint32(code)));
    await vi.waitUntil(() => waiting.count === 0, 4_000);
  },
);
