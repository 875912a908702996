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

const writes = fc.array(
  fc.record({
    stderr: fc.boolean(),
    text: fc.string({ unit: fc.constantFrom(..."ab\n"), minLength: 1, maxLength: 9 }),
  }),
  { maxLength: 30 },
);
const textOf = (page) => page.chunks.map(({ data }) => data.toString()).join("");

test("a reader that is held for gets every byte once, on its stream", () => {
  const root = tempDir();
  const property = fc.property(writes, fc.integer({ min: 1, max: 30 }), (writes, readEvery) => {
    const dir = mkdtempSync(join(root, "pod"));
    const output = new Output(dir, 5);
    const [got, wanted] = [
      { true: "", false: "" },
      { true: "", false: "" },
    ];
    let cursor = 0n;
    for (const [index, { stderr, text }] of writes.entries()) {
      output.holdFrom(cursor);
      output.append(Buffer.from(text), stderr);
      wanted[stderr] += text;
      if (index % readEvery > 0 && index < writes.length - 1) continue;
      const page = Output.reopen(dir, 5).read(cursor, true);
      expect([page.truncated, page.complete]).toEqual([false, true]);
      for (const chunk of page.chunks) got[chunk.stderr] += chunk.data;
      cursor = page.cursor;
    }
    expect(got).toEqual(wanted);
  });
  fc.assert(property, { numRuns: 40 });
});

test("the streams come back in the order of their writes, whole or from their last lines", () => {
  const root = tempDir();
  const property = fc.property(writes, fc.nat(12), (writes, count) => {
    const dir = mkdtempSync(join(root, "pod"));
    const writer = new Output(dir, 250);
    for (const { stderr, text } of writes) writer.append(Buffer.from(text), stderr);
    const [output, whole] = [Output.reopen(dir, 250), writes.map(({ text }) => text).join("")];
    expect(textOf(output.read(0n, true))).toBe(whole);
    const lines = whole.match(/.*\n|.+/g) ?? [];
    expect(textOf(output.read(output.cursorOfLast(count), true))).toBe(
      lines.slice(Math.max(0, lines.length - count)).join(""),
    );
  });
  fc.assert(property, { numRuns: 60 });
});

test("a cursor works past 4 GiB", () => {
  const dir = tempDir();
  // Segment 26 * 26 of 8 MiB each starts at 5.3 GiB.
  writeFileSync(join(dir, "out.aaaaabaa"), "first");
  const output = Output.reopen(dir, 2 ** 23);
  const { cursor, truncated } = output.read(0n, false);
  appendFileSync(join(dir, "out.aaaaabaa"), "second");
  const page = Output.reopen(dir, 2 ** 23).read(cursor, false);
  expect([truncated, page.truncated, page.chunks[0].data.toString()]).toEqual([true, false, "second"]);
});

test("a cursor at exactly 4 GiB is not taken for the start", () => {
  const dir = tempDir();
  writeFileSync(join(dir, "out.aaaaaaab"), "x");
  const output = Output.reopen(dir, 2 ** 32 - 1);
  expect(output.read(output.read(0n, true).cursor, true)).toMatchObject({ chunks: [], truncated: false });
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

test.each([{ pods: 3 }, { bytes: 350_000 }])(
  "past %j, whoever holds the most loses their oldest",
  async (limit) => {
    const dir = tempDir();
    for (const [index, key] of ["ada", "bob-1", "bob-2", "bob-3", "bob-4"].entries()) {
      mkdirSync(join(dir, key, "work", "deep"), { recursive: true });
      writeFileSync(join(dir, key, "work", "deep", "model"), Buffer.alloc(100_000, 1));
      utimesSync(join(dir, key), new Date(), new Date(Date.now() - 60_000 + 1000 * index));
    }
    const archive = new Archive(dir, { ageMs: 1e9, pods: 9, bytes: 1e9, ...limit }, logger, (path) =>
      /ada$/.test(path) ? "ada" : "bob",
    );
    await archive.sweep();
    await archive.close();
    expect(readdirSync(dir).sort()).toEqual(["ada", "bob-3", "bob-4"]);
  },
);
