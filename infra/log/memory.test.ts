import { expect, test } from "vitest";
import { MAX_APPEND_BYTES, START } from "./log.js";
import { createMemoryLog, createMemoryStore } from "./memory.js";
import { testLogContract } from "./testing/contract.js";

testLogContract(async () => {
  const records = [];
  return () => createMemoryStore(records);
});

test("an empty or oversized append is refused before anything is stored", async () => {
  const records = [];
  const log = createMemoryLog(records);
  await expect(log.append(START, [])).rejects.toThrow("at least one event");
  await expect(log.append(START, Array(512).fill(new Uint8Array(MAX_APPEND_BYTES / 512)))).rejects.toThrow(
    "limit",
  );
  expect(records).toEqual([]);
});
