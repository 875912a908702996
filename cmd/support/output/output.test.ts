import fc from "fast-check";
import { expect, test } from "vitest";
import { oneLine } from "../../../infra/support/words.js";
import { table } from "./table.js";
import { TerminalFilter } from "./terminal.js";

const awkward = fc.string({ unit: fc.constantFrom(...'\x1b[]0;31mKc\x07\x9b\n\r\u202e\u2028é界a"\\') });

function filtered(...chunks: Uint8Array[]) {
  const filter = new TerminalFilter();
  return chunks.map((chunk) => filter.push(chunk)).join("") + filter.end();
}

test("a line has no control character, and JSON means the same after it", () => {
  fc.assert(
    fc.property(awkward, (text) => {
      expect(oneLine(text)).not.toMatch(/[\p{Cc}\u202e\u2028]/u);
      expect(JSON.parse(oneLine(JSON.stringify(text)))).toBe(text);
    }),
  );
});

test("a table lines up wide characters, and marks empty cells", () => {
  expect(table(["世界", "", "a\nb"], { NAME: (name) => name, X: () => 1 })).toEqual([
    "NAME  X",
    "世界  1",
    "-     1",
    "a b   1",
  ]);
});

test("a job may colour its output and redraw a line, but not set the clipboard or clear the screen", () => {
  const bar = "\x1b[1;32m50%\x1b[0m\r\x1b[2K100%\n";
  expect(filtered(Buffer.from(bar))).toBe(bar);
  expect(filtered(Buffer.from("\x1b]52;c;aGk=\x07\x1b[2J"))).toBe("\\u001b]52;c;aGk=\\u0007\\u001b[2J");
});

test("where output is cut into chunks makes no difference to a terminal", () => {
  fc.assert(
    fc.property(awkward, fc.nat(), (text, cut) => {
      const bytes = Buffer.from(text);
      const at = cut % (bytes.length + 1);
      expect(filtered(bytes.subarray(0, at), bytes.subarray(at))).toBe(filtered(bytes));
    }),
  );
});
