// The lean HTTP/2 server, against h2spec and a long run of its fuzzers.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT, Sandbox } from "../support/muster.js";
import { dispatcherAt, startDispatcher } from "../support/tf-data.js";

const VERSION = "v2.2.1";
const BIN = join(ROOT, ".cache", `h2spec-${VERSION}`);

beforeAll(async () => {
  if (existsSync(join(BIN, "h2spec"))) return;
  const install = ["install", `github.com/summerwind/h2spec/cmd/h2spec@${VERSION}+incompatible`];
  await promisify(execFile)("go", install, { env: { ...process.env, CGO_ENABLED: "0", GOBIN: BIN } });
});

test.each(["the server's tf.data port", "a relay"])("%s passes every case of h2spec", async (which) => {
  const { muster, address } = await startDispatcher();
  const relay = which === "a relay" && muster.spawn(["relay", "--tf-data"]);
  const target = relay ? await relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1]) : address;
  const [host, port] = target.split(":");
  const args = ["--strict", "--timeout", "10", "--host", host, "--port", port];
  const { stdout } = await muster.spawnProgram(join(BIN, "h2spec"), args).exited;
  expect(stdout.slice(-6000)).toMatch(/^(14\d) tests, \1 passed, 0 skipped, 0 failed$/m);
  expect((await dispatcherAt(target).getVersion({})).version).toBe(9n);
  expect(muster.server.stderr).not.toContain('"level":"error"');
});

test("its parsers take 300,000 damaged sessions and header blocks", async () => {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.close());
  const args = ["run", "--project", "unit", "--testTimeout", "0", "infra/rpc/http2/lean/fuzz.test.ts"];
  const options = { cwd: ROOT, env: { MUSTER_TEST_RUNS: "300000" } };
  const { code, stdout } = await sandbox.spawnProgram(join(ROOT, "node_modules/.bin/vitest"), args, options)
    .exited;
  expect(code, stdout).toBe(0);
});
