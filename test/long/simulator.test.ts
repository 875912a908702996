import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, Sandbox } from "../support/muster.js";

test("10,000 seeds keep every promise", async () => {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.close());
  const run = sandbox.spawnProgram(process.execPath, [join(ROOT, "test/simulator/run.mjs"), "1", "10000"]);
  expect(await run.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('"seeds":10000') });
});
