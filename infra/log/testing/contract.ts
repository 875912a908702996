import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { Chain } from "../chain.js";
import { LogDamaged, MAX_BATCH_BYTES, START } from "../log.js";
import type { RecordStore } from "../store.js";
import { closeAfterTest, encode, put, putEach, readAll, textsOf } from "./helpers.js";

/** Makes an empty log, and gives a function that opens it, as often as a test likes. */
export type BackEnd = () => Promise<() => RecordStore | Promise<RecordStore>>;

const sameBytes = (actual: readonly Uint8Array[], expected: readonly Uint8Array[]) =>
  actual.length === expected.length && actual.every((bytes, i) => Buffer.compare(bytes, expected[i]) === 0);

/** What every back end must do. */
export function testLogContract(backEnd: BackEnd) {
  async function setUp() {
    const open = await backEnd();
    const store = closeAfterTest(await open());
    const withSend = (send: RecordStore["send"]) => new Chain({ ...store, send });
    return {
      store,
      withSend,
      log: new Chain(store),
      reopen: async () => closeAfterTest(new Chain(await open())),
    };
  }

  test("commits come back in order, from any checkpoint, after reopening", async () => {
    const { log, reopen } = await setUp();
    expect(await readAll(log)).toEqual([]);
    expect(await log.endsAt(START)).toBe(true);
    const first = await put(log, START, "a", "");
    const second = await put(log, first, "c");
    await log.close();

    const again = await reopen();
    expect(await readAll(again)).toEqual([
      { events: encode("a", ""), end: { ...first, position: 2 } },
      { events: encode("c"), end: { ...second, position: 3 } },
    ]);
    expect(textsOf(await readAll(again, first))).toEqual([["c"]]);
    expect(await readAll(again, second)).toEqual([]);
    expect([await again.endsAt(first), await again.endsAt(second)]).toEqual([false, true]);
  });

  test("of two writers with the same events at the same head, one wins", async () => {
    const { log, reopen } = await setUp();
    const rival = await reopen();
    const results = await Promise.all([log, rival].map((writer) => writer.append(START, encode("x"))));
    expect(results.filter(({ won }) => won)).toHaveLength(1);

    const [{ end }] = await readAll(rival);
    expect(await log.endsAt(end)).toBe(true);
    await put(rival, end, "y");
    expect(await log.append(end, encode("stale"))).toEqual({ won: false });
    expect(textsOf(await readAll(log))).toEqual([["x"], ["y"]]);
  });

  test("a batch that is stored twice counts once", async () => {
    const { log, store, withSend } = await setUp();
    const ends = await putEach(
      withSend((bytes) => store.send(bytes).then(() => store.send(bytes))),
      "a",
      "b",
    );
    const commits = await readAll(log);
    expect(textsOf(commits)).toEqual([["a"], ["b"]]);
    expect(commits.map(({ end }) => end)).toEqual(ends);
  });

  test("appends around and above the batch limit come back whole, in records within it", async () => {
    const { log, store, withSend } = await setUp();
    const sizes: number[] = [];
    const writer = withSend((bytes) => {
      sizes.push(bytes.length);
      return store.send(bytes);
    });
    const appends = [
      [randomBytes(MAX_BATCH_BYTES - 132)],
      [randomBytes(MAX_BATCH_BYTES - 131)],
      [randomBytes(3), Buffer.alloc(4 * MAX_BATCH_BYTES), randomBytes(5)],
      Array.from({ length: 5_000 }, () => randomBytes(300)),
    ];
    let head = START;
    for (const events of appends) {
      const end = await put(writer, head, ...events);
      const [commit, ...more] = await readAll(log, head);
      expect(sameBytes(commit.events, events)).toBe(true);
      expect([commit.end, more]).toEqual([end, []]);
      head = end;
    }
    expect(Math.max(...sizes)).toBeLessThanOrEqual(MAX_BATCH_BYTES);
  });

  test("the chunks of a writer that died are ignored", async () => {
    const { log, store, withSend } = await setUp();
    const head = await put(log, START, "before");
    let sends = 0;
    const dying = withSend((bytes) => (++sends > 2 ? Promise.reject(new Error("died")) : store.send(bytes)));
    await expect(dying.append(head, [randomBytes(3 * MAX_BATCH_BYTES)])).rejects.toThrow("died");

    expect(await log.endsAt(head)).toBe(true);
    const end = await put(log, head, "after");
    expect(end.position).toBe(4);
    expect(textsOf(await readAll(log))).toEqual([["before"], ["after"]]);
  });

  test("a reader that follows a payload chunk by chunk gets it once, at its end", async () => {
    const { log, store, withSend } = await setUp();
    const payload = [randomBytes(2 * MAX_BATCH_BYTES)];
    const seen = [];
    const writer = withSend(async (bytes) => {
      const offset = await store.send(bytes);
      seen.push(await readAll(log));
      return offset;
    });
    await put(writer, START, ...payload);
    expect(seen.map((commits) => commits.length)).toEqual([0, 0, 0, 1]);
    expect(sameBytes(seen[3][0].events, payload)).toBe(true);
  });

  test("a checkpoint that the log does not hold stops a reader and a writer", async () => {
    const { log } = await setUp();
    const [, end] = await putEach(log, "a", "b");
    const beyond = { ...end, position: 9, offset: 9 };
    await expect(readAll(log, { ...end, hash: "0".repeat(64) })).rejects.toThrow(/position 2 \(offset 1\)/);
    await expect(readAll(log, beyond)).rejects.toThrow(
      /lost data: it ends at offset 2, but had reached position 9/,
    );
    await expect(log.endsAt(beyond)).rejects.toThrow(LogDamaged);
    await expect(log.append(beyond, encode("c"))).rejects.toThrow(LogDamaged);
  });

  const tamperings = {
    changed: [(r) => r.with(2, r[2].with(-1, 0)), /position 3 \(offset 2\): .*altered/],
    cut: [(r) => r.with(1, r[1].subarray(0, 50)), /position 2 \(offset 1\): .*cannot be decoded/],
    dropped: [(r) => r.toSpliced(1, 1), /position 2 \(offset 1\): .*lost/],
    reordered: [(r) => [r[0], r[1], r[3], r[2]], /position 3 \(offset 2\): .*reordered/],
    "from another log": [(r, other) => r.with(1, other[1]), /position 2 \(offset 1\): .*replaced/],
    "in a newer format": [(r) => r.with(3, r[3].with(1, 2)), /position 4 \(offset 3\): .*newer Muster/],
  };
  test.for(Object.keys(tamperings))("a batch that is %s is named by its place", async (name) => {
    const [tamper, message] = tamperings[name];
    const { log, store, withSend } = await setUp();
    const [records, others]: Uint8Array[][] = [[], []];
    for (const list of [records, others]) {
      await putEach(
        withSend(async (bytes) => list.push(bytes) - 1),
        "a",
        "b",
        "c",
        "d",
      );
    }
    for (const bytes of tamper(records, others)) await store.send(bytes);
    await expect(readAll(log)).rejects.toMatchObject({
      name: "LogDamaged",
      message: expect.stringMatching(message),
    });
  });
}
