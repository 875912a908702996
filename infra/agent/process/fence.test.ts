import { execFileSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { describe, expect, test, vi } from "vitest";
import { standInNvidia, uuidOf } from "../../../test/support/gpus.js";
import { canMakeUsers, useUnixUser } from "../../../test/support/unix-users.js";
import { openBench, sh, tempDir } from "../testing/bench.js";

describe.runIf(canMakeUsers && availableParallelism() > 1)("an agent that is root", () => {
  const user = useUnixUser("fence");

  test("keeps a job from other GPUs' files and from other CPUs", async () => {
    const devDir = tempDir();
    chmodSync(devDir, 0o755);
    // Each is the null device under another name.
    for (const minor of [0, 1, 2])
      execFileSync("mknod", ["-m", "666", `${devDir}/nvidia${minor}`, "c", "1", "3"]);
    standInNvidia(devDir, [{}, {}, {}]);
    vi.stubEnv("PATH", `${devDir}:${process.env.PATH}`);
    const bench = await openBench({ devDir, runAs: user.name });
    // Only a cpuset holds a program that sets its own affinity.
    const widen = existsSync("/sys/fs/cgroup/cpuset/tasks") ? "taskset -c 0-1023" : "";
    const script = `id -un; echo $CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=0,1,2; cd ${devDir}
      for file in nvidia?; do cat $file && echo $file; done; ${widen} nproc`;
    const run = async (devices, cpu) =>
      (await bench.run({ containers: [sh(script)], requests: { cpu } }, { devices })).stdout.split("\n");
    const all = `${availableParallelism()}`;
    expect(await run([uuidOf(0)], "1")).toEqual([user.name, uuidOf(0), "nvidia2", "1", ""]);
    expect(await run([], all)).toEqual([user.name, "", all, ""]);
    expect(execFileSync("cat", [`${devDir}/nvidia0`], { encoding: "utf8" })).toBe("");
  });
});
