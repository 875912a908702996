import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Output } from "../process/output.js";
import { tempDir } from "../testing/bench.js";
import { LogCopy } from "./logs.js";

const MAIN = [{ name: "main", running: true }];
const START_MS = Date.parse("2030-01-01T00:00:00Z");

test("a log is copied once and in order, however it is fetched, cut into pieces or restarted", async () => {
  const line = fc.record({
    afterMs: fc.constantFrom(0, 1, 400, 2500),
    text: fc.string({ unit: fc.constantFrom(..."ab \ré😀"), maxLength: 4 }),
    next: fc.constantFrom("nothing", "fetch", "restart"),
  });
  const property = fc.asyncProperty(fc.array(line), fc.integer({ min: 1, max: 90 }), async (lines, size) => {
    const [dir, written] = [tempDir(), []];
    const api = {
      async open(_, path) {
        if (path.includes("follow")) throw new Error("too many open files");
        const sinceMs = Date.parse(new URLSearchParams(path.split("?")[1]).get("sinceTime")) || 0;
        const since = written.filter(({ ms }) => ms >= sinceMs);
        const bytes = Buffer.from(
          since.map(({ ms, text }) => `${new Date(ms).toISOString()} ${text}`).join(""),
        );
        const pieces = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
          bytes.subarray(at * size, (at + 1) * size),
        );
        return Readable.from(pieces, { objectMode: false });
      },
    };
    const open = () => new LogCopy(api, "/pod", dir, Output.reopen(dir, 64));
    let [copy, ms] = [open(), START_MS];
    for (const { afterMs, text, next } of lines) {
      ms += afterMs;
      written.push({ ms, text: `${text}\n` });
      if (next === "restart") copy = open();
      if (next !== "nothing") await copy.catchUp(MAIN);
    }
    written.push({ ms, text: "no end" });
    await Promise.all([copy.catchUp(MAIN), copy.finish(MAIN)]);
    const { chunks } = Output.reopen(dir, 64).read(0n, true);
    expect(Buffer.concat(chunks.map(({ data }) => data)).toString()).toBe(
      written.map(({ text }) => text).join(""),
    );
  });
  await fc.assert(property, { numRuns: 30 });
});

async function copyOf(...answers) {
  const api = { open: async () => Readable.from([Buffer.from(answers.shift())], { objectMode: false }) };
  const copied = [];
  const copy = new LogCopy(api, "/pod", tempDir(), { append: (data) => copied.push(data) });
  while (answers.length > 0) await copy.finish(MAIN);
  return copied.join("");
}
const at = (second, text) => `2030-01-01T00:00:0${second}Z ${text}\n`;

test("the end of a line that began in an earlier second is not copied twice", async () => {
  const next = at(1.5, "next");
  expect(await copyOf(at(0.5, "1% 100%") + next, ` 100%\n${next}`)).toBe("1% 100%\nnext\n");
});

test("no line of a new log is taken for a repeat, and a possible gap is marked", async () => {
  const before = at(1.1, "a") + at(1.2, "b");
  expect(await copyOf(before, at(1.2, "b") + at(1.3, "c"))).toBe("a\nb\nc\n");
  expect(await copyOf(before, at(4.1, "x") + at(4.2, "y"))).toBe(
    'a\nb\nKubernetes began a new log for container "main": lines may be missing here\nx\ny\n',
  );
});
