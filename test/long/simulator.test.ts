import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, Sandbox } from "../support/muster.js";

test.each([0, 1, 2, 3, 4])("50,000 seeds keep every promise, part %i", async (part) => {
  const seeds = [part * 10_000 + 1, (part + 1) * 10_000].map(String);
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.close());
  const run = sandbox.spawnProgram(process.execPath, [join(ROOT, "test/simulator/run.mjs"), ...seeds]);
  expect(await run.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('"seeds":10000') });
});
