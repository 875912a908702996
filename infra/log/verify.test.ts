import { beforeAll, expect, test } from "vitest";
import { seal, unseal } from "./batch.js";
import { Chain } from "./chain.js";
import { START } from "./log.js";
import { openSqliteStore } from "./sqlite.js";
import { headOf, headText, verifyLog } from "./verify.js";

/** The fifth is stored as two chunks and a payload. */
const APPENDS = [[5], [5, 9, 2], [7], [4, 4], [1_000_000, 3], [6]];
let records: Uint8Array[] = [];
const heads = [];

async function logOf(stored) {
  const store = openSqliteStore(":memory:");
  for (const bytes of stored) await store.send(bytes);
  return new Chain(store);
}

const verify = async (stored, saved = []) => verifyLog(await logOf(stored), saved);
const placeOf = (offset) => `at position ${unseal(records[offset]).position} (offset ${offset})`;

beforeAll(async () => {
  const log = await logOf([]);
  for (const sizes of APPENDS) {
    const { end } = await log.append(
      heads.at(-1) ?? START,
      sizes.map((size) => Buffer.alloc(size, size)),
    );
    heads.push(end);
  }
  for await (const page of log.batches()) records = [...records, ...page];
  expect(records).toHaveLength(8);
});

test("a whole log has every head that it ever had", async () => {
  const { head, events } = await verify(records, heads.map(headText).map(headOf));
  expect([headText(head), events]).toEqual([headText(heads.at(-1)), APPENDS.flat().length]);
});

test("a change to a byte of any batch is named by its place", async () => {
  for (const [offset, bytes] of records.entries()) {
    const stride = bytes.length > 1000 ? 99_991 : 1;
    for (let index = 0; index < bytes.length; index += stride) {
      const changed = Uint8Array.from(bytes);
      changed[index] ^= 1 << (index % 8);
      await expect(verify(records.slice(0, offset + 1).with(offset, changed))).rejects.toThrow(
        placeOf(offset),
      );
    }
  }
});

test("dropping or swapping any batches is named by the first place that is wrong", async () => {
  for (let offset = 0; offset < records.length - 1; offset++) {
    await expect(verify(records.toSpliced(offset, 1))).rejects.toThrow(placeOf(offset));
    for (let other = offset + 1; other < records.length; other++) {
      const swapped = records.with(offset, records[other]).with(other, records[offset]);
      await expect(verify(swapped)).rejects.toThrow(placeOf(offset));
    }
  }
});

test("a batch that is forged with a hash of its own breaks the next, or else the saved head", async () => {
  const forge = (tip, count) =>
    seal(
      tip,
      {
        case: "events",
        value: { ...unseal(records[0]).content.value, events: Array(count).fill(Buffer.of(1)) },
      },
      0,
    ).bytes;
  await expect(verify(records.with(1, forge(heads[0], 3)))).rejects.toThrow(placeOf(2));
  const forgedEnd = records.with(-1, forge(heads.at(-2), 1));
  await expect(verify(forgedEnd)).resolves.toBeDefined();
  await expect(verify(forgedEnd, heads)).rejects.toThrow(
    `from position ${heads.at(-2).position + 1} to there was replaced`,
  );
});

test("a tail that is cut off anywhere is caught against a saved head", async () => {
  for (let kept = 0; kept < records.length; kept++) {
    await expect(verify(records.slice(0, kept), [heads.at(-1)])).rejects.toThrow(
      `saved head is at ${heads.at(-1).position}: its tail was cut off`,
    );
  }
});
