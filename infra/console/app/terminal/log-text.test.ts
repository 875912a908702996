import fc from "fast-check";
import { expect, test } from "vitest";
import { LogText } from "./log-text.js";

const piece = (data: string | Uint8Array, stderr = false) => ({
  data: Buffer.from(data),
  stderr,
  notice: "",
});

function shown(...pieces: ReturnType<typeof piece>[]): string {
  const text = new LogText();
  return pieces.map((each) => text.of(each)).join("");
}

test("it makes no difference where a stream is cut into pieces", () => {
  const parts = fc.array(fc.constantFrom("a", "█", " ", "\r", "\n", "\x1b[A", "\x1b[2A", "\x1b[31m"));
  fc.assert(
    fc.property(parts, fc.nat(), (texts, cut) => {
      const bytes = Buffer.from(`${texts.join("")}.`);
      const at = cut % bytes.length;
      expect(shown(piece(bytes.subarray(0, at)), piece(bytes.subarray(at)))).toBe(shown(piece(bytes)));
    }),
  );
});

test.each([
  ["a bar", "\r50%", 1],
  ["a bar that ends with a return", "50%\r", 1],
  ["a bar that has made way", "\r50%\r   \r", 0],
  ["a bar that has erased itself", "50%\r\x1b[K", 0],
  ["a whole line", "warning\r\n", 0],
  ["an outer bar whose inner one has gone", "\r50%\n\r10%\x1b[A\n\r   \r\x1b[A", 1],
  ["nested bars that have made way", "\r50%\n\r10%\x1b[A\r   \r\n\r   \r\x1b[A", 0],
])("after %s, the other stream starts on a clear line", (_, before, added) => {
  const newlines = (text: string) => text.split("\n").length;
  expect(newlines(shown(piece(before, true), piece("result"))) - newlines(before)).toBe(added);
});

test("a bar goes up over its own lines, and never over the other stream's", () => {
  const ups = (text: string) => text.split("\x1b[A").length - 1;
  expect(ups(shown(piece("\n\n\r10%\x1b[2A", true)))).toBe(2);
  expect(ups(shown(piece("\n\r10%", true), piece("result\n"), piece("\x1b[A\r50%", true)))).toBe(0);
});
