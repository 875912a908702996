import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeChunks, decodeData, encodeChunks, encodeData } from "./codec.js";

const copyOf = <T>(value: T) => decodeData(encodeData(value)) as T;

test("any plain data comes back the same, in the same order", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("__proto__", "\ud800", "\xe9"));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(text, fc.double(), fc.maxSafeInteger(), fc.integer(), fc.bigInt(), fc.uint8Array()),
      fc.constantFrom(undefined, null, true, false),
      fc.array(tie("value")).map((items) => [...items]),
      fc.array(tie("value")).map((items) => new Set(items)),
      fc.array(fc.tuple(tie("value"), tie("value"))).map((entries) => new Map(entries)),
      fc.array(fc.tuple(text, tie("value"))).map((entries) => Object.fromEntries(entries)),
    ),
  }));
  fc.assert(
    fc.property(value, (data) => {
      expect(fc.stringify(copyOf(data))).toBe(fc.stringify(data));
    }),
  );
});

test("shared references and cycles are kept, however long the chain", () => {
  const first = { next: undefined };
  let last = first;
  for (let count = 0; count < 100_000; count++) last = last.next = { next: undefined };
  last.next = first;
  const copy = copyOf({ first, byLink: new Map([[last, "last"]]) });
  const [copiedLast] = copy.byLink.keys();
  expect(copiedLast.next === copy.first && copy.first !== first).toBe(true);
});

test("large data comes in small chunks, all of which are needed", () => {
  const jobs = Array.from({ length: 40_000 }, (_, index) => ({ id: `job-${index}`, atMs: index + 0.5 }));
  const data = { byId: new Map(jobs.map((job) => [job.id, job])), jobs, script: "x".repeat(100_000) };
  const chunks: Uint8Array[] = [];
  encodeChunks(data, (chunk) => chunks.push(chunk));
  expect(Math.max(...chunks.map(({ length }) => length))).toBe(100_000);
  const copy = decodeChunks(chunks) as typeof data;
  expect(JSON.stringify([[...copy.byId], copy])).toBe(JSON.stringify([[...data.byId], data]));
  expect(copy.jobs.every((job) => copy.byId.get(job.id) === job)).toBe(true);
  expect(() => decodeChunks(chunks.slice(0, -1))).toThrow("cut short");
});

test.each([new Date(), new Float64Array(1), () => {}])("%s is refused, not copied wrongly", (value) => {
  expect(() => encodeData({ value })).toThrow("not plain data");
});
