import {
  appendFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lastLines, MAX_TAIL_BYTES } from "../tail.js";
import { logger, tempDir } from "../testing/bench.js";
import { Archive } from "./archive.js";
import { Output } from "./output.js";

const LETTERS = "abcdefghijklmnopqrstuvwxyz";

test("a reader that keeps up gets every byte once and in order, across restarts", () => {
  const root = tempDir();
  const write = fc.record({
    stderr: fc.boolean(),
    text: fc.string({ minLength: 1, maxLength: 9 }),
    restart: fc.boolean(),
  });
  const property = fc.property(fc.array(write, { maxLength: 12 }), (writes) => {
    const dir = mkdtempSync(join(root, "pod"));
    const sizes = { out: 0, err: 0 };
    let output = new Output(dir, 5);
    let cursor = 0n;
    for (const { stderr, text, restart } of writes) {
      const name = stderr ? "err" : "out";
      for (const char of text)
        appendFileSync(join(dir, `${name}.aaaaaaa${LETTERS[Math.floor(sizes[name]++ / 5)]}`), char);
      if (restart) output = Output.reopen(dir, 5);
      else output.observe();
      const page = output.read(cursor, false);
      expect(page.chunks.map((chunk) => [chunk.stderr, chunk.data.toString()])).toEqual([[stderr, text]]);
      expect(page.truncated).toBe(false);
      cursor = page.cursor;
    }
    expect(output.read(cursor, true)).toMatchObject({ chunks: [], complete: true });
  });
  fc.assert(property, { numRuns: 40 });
});

test("a cursor works past 4 GiB", () => {
  const dir = tempDir();
  // Segment 26 * 26 of 8 MiB each starts at 5.3 GiB.
  writeFileSync(join(dir, "out.aaaaabaa"), "first");
  const output = Output.reopen(dir, 2 ** 23);
  const { cursor, truncated } = output.read(0n, false);
  appendFileSync(join(dir, "out.aaaaabaa"), "second");
  output.observe();
  const page = output.read(cursor, false);
  expect([truncated, page.truncated, page.chunks[0].data.toString()]).toEqual([true, false, "second"]);
});

test("last lines fit their limit, whatever the bytes", () => {
  const property = fc.property(fc.uint8Array({ maxLength: MAX_TAIL_BYTES + 1, size: "max" }), (bytes) => {
    expect(Buffer.byteLength(lastLines(Buffer.from(bytes)))).toBeLessThanOrEqual(MAX_TAIL_BYTES);
  });
  fc.assert(property);
  expect(lastLines(Buffer.from(`${"é".repeat(2000)}\nwhole\n`))).toBe("whole");
  expect(lastLines(Buffer.from(`${"é".repeat(2000)}!`))).toBe(`${"é".repeat(1023)}!`);
});

test.each([
  [{ ageMs: 2.5 * 3_600_000 }, ["1", "2"]],
  [{ pods: 1 }, ["1"]],
  [{ bytes: 350_000 }, ["1", "2", "3"]],
])("with a retention of %j, the newest finished pods are kept", async (limit, kept) => {
  const dir = tempDir();
  for (const hours of [3, 1, 4, 2]) {
    const [pod, then] = [join(dir, `${hours}`), new Date(Date.now() - hours * 3_600_000)];
    mkdirSync(pod);
    writeFileSync(join(pod, "out"), Buffer.alloc(100_000));
    for (const path of [join(pod, "out"), pod]) utimesSync(path, then, then);
  }
  const archive = new Archive(dir, { ageMs: 1e9, pods: 9, bytes: 1e9, ...limit }, logger);
  await archive.sweep();
  await archive.close();
  expect(readdirSync(dir).sort()).toEqual(kept);
  expect(existsSync(archive.pathOf("4"))).toBe(false);
});
