import { expect, test } from "vitest";
import { LogUnavailable } from "../log.js";
import { Partition } from "./partition.js";

const ledBy = (leader) => new Partition({}, "topic", leader, 1, []);

test("a new leader's first answer about its end, which may be old, is not believed", async () => {
  const ends = ["1737", "1738", "1739"];
  const partition = ledBy({
    listOffsets: async () => ({ responses: [{ partitions: [{ offset: ends.shift() }] }] }),
  });
  expect([await partition.offset("latest"), await partition.offset("latest")]).toEqual([1738, 1739]);
});

test("a record whose time is refused is not tried again", async () => {
  const refusal = Object.assign(new Error("out of range"), { type: "INVALID_TIMESTAMP" });
  const partition = ledBy({ produce: () => Promise.reject(refusal) });
  await expect(partition.produce([new Uint8Array(1)])).rejects.toThrow(LogUnavailable);
});
