import { copyFileSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openLog } from "./open.js";
import { closeAfterTest, put, putEach, readAll, temporaryDirectory, textsOf } from "./testing/helpers.js";

async function usedDirectory() {
  const dir = temporaryDirectory();
  const log = await openLog({ dir });
  await putEach(log, "a");
  await log.close();
  return dir;
}

test("a reader beside the writer sees its appends and cannot make any", async () => {
  const dir = await usedDirectory();
  const writer = closeAfterTest(await openLog({ dir }));
  const reader = closeAfterTest(await openLog({ dir, readOnly: true }));
  const end = await put(writer, (await readAll(writer))[0].end, "b");
  expect(textsOf(await readAll(reader))).toEqual([["a"], ["b"]]);
  await expect(put(reader, end, "c")).rejects.toThrow("readonly");
});

test("a reader creates nothing", async () => {
  const dir = join(temporaryDirectory(), "misspelt");
  await expect(openLog({ dir, readOnly: true })).rejects.toThrow("There is no log in");
  expect(existsSync(dir)).toBe(false);
});

test("a directory with an embedded log refuses Kafka, another log, and the loss of its own", async () => {
  const dir = await usedDirectory();
  await expect(openLog({ dir, kafka: { brokers: [] } })).rejects.toThrow("holds an embedded log");
  copyFileSync(join(await usedDirectory(), "log.db"), join(dir, "log.db"));
  await expect(openLog({ dir })).rejects.toThrow("belongs to another log");
  rmSync(join(dir, "log.db"));
  await expect(openLog({ dir })).rejects.toThrow("log.db is missing");
  writeFileSync(join(dir, "log.json"), "{");
  await expect(openLog({ dir })).rejects.toThrow("log.json is damaged");
});

test.for([
  [{ brokers: ["kafka"] }, 'HOST:PORT, not "kafka"'],
  [{ brokers: [] }, "HOST:PORT"],
  [{ brokers: [], topic: "a b" }, 'not "a b"'],
])("%j is refused before any connection", async ([kafka, message]) => {
  await expect(openLog({ dir: temporaryDirectory(), kafka })).rejects.toThrow(message);
});
