import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { lockDirectory } from "../../infra/log/lock.js";
import { closeAfterTest } from "../../infra/log/testing/helpers.js";
import { ROOT, Sandbox } from "../support/sandbox.js";

const HOLDER = `
  import { spawn } from "node:child_process";
  import { lockDirectory } from "${pathToFileURL(ROOT)}dist/infra/log/lock.js";
  lockDirectory("held");
  gc();
  spawn("sleep", ["600"], { stdio: "ignore" });
  console.log("locked");`;

test("a lock names its holder, and kill -9 frees it although the holder's child lives", async () => {
  const sandbox = closeAfterTest(new Sandbox());
  const dir = sandbox.path("held");
  const holder = sandbox.spawnProgram(process.execPath, ["--expose-gc", sandbox.write("holder.mjs", HOLDER)]);
  await holder.until(() => holder.stdout.includes("locked"));
  expect(() => lockDirectory(dir)).toThrow(`${dir} is in use by another Muster process (pid ${holder.pid} `);

  await holder.stop("SIGKILL");
  const lock = lockDirectory(dir);
  expect(() => lockDirectory(dir)).toThrow(`pid ${process.pid} `);
  lock.release();
  lockDirectory(dir).release();
});
