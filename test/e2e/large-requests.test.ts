import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { shellJob, useMuster } from "../support/muster.js";

const muster = useMuster();

test("an oversized request is refused as such, and its client goes on working", async () => {
  const jobs = [shellJob("x".repeat(17 * 2 ** 20))];
  for (let count = 0; count < 3; count++) {
    await expect(muster.jobs.submitJobs({ jobs })).rejects.toMatchObject({
      code: Code.ResourceExhausted,
      rawMessage: expect.stringContaining("larger than 16777216 bytes"),
    });
    await muster.jobs.getJob({ jobId: await muster.submit("true") });
  }
});

test("an array of 10,000 with an argument of 2,000 bytes is stored whole", async () => {
  const array = (bytes: number) => ["run", "-d", "--array", "0-9999", "--", "echo", "x".repeat(bytes)];
  const ids = (await muster.ok(array(2_000))).split("\n");
  expect(new Set(ids).size).toBe(10_000);
  const { spec } = await muster.jobs.getJob({ jobId: ids.at(-1) });
  expect([spec.array.index, spec.pods[0].containers[0].command[1].length]).toEqual([9_999, 2_000]);
  expect((await muster.cli(array(100_000))).stderr).toMatch(/more than 48 MiB.*at most \d+ at once/);
});
