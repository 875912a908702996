import { once } from "node:events";
import { connect } from "node:http2";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { leanServer } from "../../testing/frames.js";
import { Violation } from "./frames.js";
import { encodeHeaders, HeaderDecoder } from "./hpack.js";

const bytes = (text) => Buffer.from(text, "latin1");
const visible = fc.oneof(fc.integer({ min: 33, max: 126 }), fc.integer({ min: 128, max: 255 }));
// Among short codes, so that the client finds Huffman's code worth using.
const unit = visible.map((code) =>
  `eat${String.fromCharCode(code)}oats`.repeat(1 + (code % 2)).padEnd(16, "e"),
);
const fields = fc.dictionary(
  fc.constantFrom(
    "x-a",
    "x-b",
    "x-c",
    "authorization",
    "user-agent",
    "grpc-timeout",
    "via",
    "www-authenticate",
  ),
  fc.oneof(
    fc.constantFrom("", "1", "x".repeat(126), "x".repeat(127), "x".repeat(5000)),
    fc.string({ unit, maxLength: 30 }),
  ),
);

test("any headers pass both ways between Node's client and the lean server, as its table fills and empties", async () => {
  const server = await leanServer((stream, headers) => {
    const own = Object.entries(headers).filter(([name]) => !name.startsWith(":"));
    stream.end({ ":status": "200", ...Object.fromEntries(own) });
  });
  const session = connect(server.address);
  onTestFinished(() => session.destroy());
  const property = fc.asyncProperty(
    fields,
    fc.integer({ min: 1, max: 3 }),
    fc.nat(5000),
    async (own, repeats, size) => {
      const sent = { ...own, "content-type": "application/grpc" };
      if (size < 500) await new Promise((resolve) => session.settings({ headerTableSize: size }, resolve));
      for (let count = 0; count < repeats; count++) {
        const [got] = await once(session.request(sent).resume(), "response");
        expect(Object.entries(got).sort()).toEqual(Object.entries({ ":status": 200, ...sent }).sort());
      }
    },
  );
  await fc.assert(property, { numRuns: 300 });
});

test("a block that comes again is read by the table as it is then", () => {
  const decoder = new HeaderDecoder();
  const [keep, newest] = [(value) => bytes(`\x40\x01a\x01${value}`), bytes("\xbe")];
  const read = [keep("1"), newest, newest, keep("2"), newest, keep("3"), keep("3"), bytes("\xbf")];
  expect(read.map((block) => decoder.decode(block).a).join("")).toBe("11122333");
});

test.each([{ "X-Capital": "1" }, { "a b": "1" }, { "": "1" }, { a: "1\r\nb: 2" }, { a: "\0" }])(
  "%j is no header",
  (headers) => expect(new HeaderDecoder().decode(bytes(encodeHeaders(headers)))).toBeUndefined(),
);

test("a repeated header is joined, and a repeated path refused", () => {
  const twice = (headers) => new HeaderDecoder().decode(bytes(encodeHeaders(headers).repeat(2)));
  expect([twice({ a: "1" }).a, twice({ ":path": "/" })]).toEqual(["1, 1", undefined]);
});

test("a small block cannot stand for large headers", () => {
  const block = `\x40\x01a\x7e${"x".repeat(126)}${"\xbe".repeat(500)}`;
  expect(() => new HeaderDecoder().decode(bytes(block))).toThrow("larger than 65536 bytes");
});

test("any bytes are headers or a violation", () => {
  const property = fc.property(fc.array(fc.uint8Array({ maxLength: 12 })), (blocks) => {
    const decoder = new HeaderDecoder();
    for (const block of blocks) {
      let values = [];
      try {
        values = Object.values(decoder.decode(Buffer.from(block)) ?? {});
      } catch (error) {
        expect(error).toBeInstanceOf(Violation);
      }
      for (const value of values) expect(value).toMatch(/^[^\0\r\n]*$/);
    }
  });
  fc.assert(property, { numRuns: 2000 });
});
