// Needs Go 1.26 or later. The first run builds armadactl, which takes a few minutes.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { ROOT, useMuster } from "../../support/muster.js";

const VERSION = "v0.22.7";
const ARMADACTL = join(ROOT, ".cache", `armadactl-${VERSION}`);
const muster = useMuster();

/** Its go.mod has `replace` lines, which `go install` refuses, so it is built inside the module. */
async function build() {
  const go = (args, cwd) =>
    promisify(execFile)("nice", ["go", ...args], { cwd, env: { ...process.env, CGO_ENABLED: "0" } });
  const { stdout } = await go(
    ["mod", "download", "-json", `github.com/armadaproject/armada@${VERSION}`],
    tmpdir(),
  );
  await go(["build", "-gcflags=all=-N -l", "-o", ARMADACTL, "./cmd/armadactl"], JSON.parse(stdout).Dir);
}

test("a real armadactl creates a queue, submits, watches and cancels", async () => {
  if (!existsSync(ARMADACTL)) await build();
  await muster.startAgent({ args: ["--ignore-images"] });
  const basicAuth = { username: "admin", password: muster.token };
  const contexts = { muster: { armadaUrl: muster.address, forceNoTls: true, basicAuth } };
  muster.write(".armadactl.yaml", JSON.stringify({ currentContext: "muster", contexts }));
  async function armadactl(line, file) {
    const args = [...line.split(" "), ...(file ? [file] : [])];
    const { code, stdout, stderr } = await muster.spawnProgram(ARMADACTL, args, { env: { HOME: muster.dir } })
      .exited;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  await armadactl("create -f", join(ROOT, "examples/queue.yaml"));
  await armadactl("submit", join(ROOT, "examples/sweep.yaml"));
  expect(await armadactl("watch vision batch-size --exit-if-inactive")).toMatch(/Succeeded: +3/);

  await armadactl("create queue lab --priority-factor 3 --owners ada --labels team=ml");
  await armadactl("update queue lab --priority-factor 4 --labels team=ml");
  expect(await armadactl("get queues -l team=ml")).toContain("priorityFactor: 4");
  const containers = [{ name: "main", command: ["sleep", "600"] }];
  const jobs = [1, 2, 3, 4].map(() => ({ podSpec: { containers } }));
  await armadactl("cordon queues lab");
  const submitted = await armadactl(
    "submit",
    muster.write("jobs.json", JSON.stringify({ queue: "lab", jobSetId: "set", jobs })),
  );
  const ids = submitted.match(/\b[0-9a-z]{26}\b/g);
  await armadactl(`reprioritize job lab set ${ids[0]} 7`);
  expect(await muster.jobs.getJob({ jobId: ids[0] })).toMatchObject({ priority: 7, state: JobState.QUEUED });
  await armadactl("uncordon queues lab");
  for (const id of ids) await muster.untilState(id, JobState.RUNNING);

  await armadactl(`cancel job lab set ${ids[0]}`);
  await muster.untilState(ids[0], JobState.CANCELLED);
  await armadactl(`preempt job lab set ${ids[1]} needed`);
  await muster.untilState(ids[1], JobState.FAILED);
  await armadactl("cancel queues lab --all-priority-classes --job-states queued");
  await armadactl("cancel job-set lab set");
  expect(await armadactl("watch lab set --exit-if-inactive")).toMatch(/Failed: +1.*Cancelled: +3/);
  await armadactl("delete queue lab");
});
