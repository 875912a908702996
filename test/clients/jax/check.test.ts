import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { JAX_ENV, jaxPython } from "../../support/jax.js";
import { MUSTER, useMuster } from "../../support/muster.js";

const muster = useMuster({ args: ["--no-auth"] });

describe.for(["newest", "0.9.0"] as const)("JAX %s", (version) => {
  test("passes the black-box check", async () => {
    const create = `"${process.execPath}" "${MUSTER}" coordinator create --tasks {tasks} --heartbeat-timeout {heartbeat_seconds}s`;
    const args = [join(import.meta.dirname, "check.py"), "--create", create];
    const { stdout, stderr } = await muster.spawnProgram(await jaxPython(version), args, { env: JAX_ENV })
      .exited;
    expect(stdout + stderr).toContain("5 passed, 0 failed");
  });
});
