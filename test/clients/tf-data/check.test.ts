import { join } from "node:path";
import { expect, test } from "vitest";
import { TENSORFLOW_ENV, tensorflowPython } from "../../support/tensorflow.js";
import { startDispatcher } from "../../support/tf-data.js";

test("the newest TensorFlow passes the acceptance check", async () => {
  const python = await tensorflowPython();
  const { muster, address } = await startDispatcher({ args: ["--no-auth"] });
  const args = [join(import.meta.dirname, "check.py"), "--address", address];
  const { stdout } = await muster.spawnProgram(python, args, { env: TENSORFLOW_ENV }).exited;
  expect(stdout).toContain("12 passed, 0 failed");
});
