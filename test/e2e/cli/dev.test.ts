import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, freePort, Muster, ROOT } from "../../support/muster.js";

const example = (name) => join(ROOT, "examples", name);

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

describeBackEnds("muster dev", (backEnd) => {
  async function unstarted() {
    const muster = new Muster(await freePort(), { ...(await backEnd()), verb: "dev" });
    onTestFinished(() => muster.close());
    const dev = (...args) =>
      muster.cli(["dev", ...muster.logArgs, "--listen", muster.address, "--cpu", "8", ...args]);
    return { muster, dev };
  }

  test("--exit shows the jobs' output, and succeeds only if they all do", async () => {
    const { muster, dev } = await unstarted();
    const hello = await dev("--exit", example("hello.yaml"));
    expect(hello).toMatchObject({ code: 0, stdout: expect.stringMatching(/hello/i) });
    expect(hello.stderr).toMatch(/Job \w+.* succeeded/);
    const failing = readFileSync(example("hello.yaml"), "utf8").replace("echo", "exit 3; echo");
    const both = await dev("--exit", example("hello.yaml"), muster.write("failing.yaml", failing));
    expect(both).toMatchObject({ code: 1, stderr: expect.stringContaining("2 jobs: 1 succeeded, 1 failed") });
  });

  test("a bad file is refused before anything starts", async () => {
    const { muster, dev } = await unstarted();
    const outcome = await dev(muster.write("empty.yaml", ""));
    expect(outcome).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(/^muster: .*empty\.yaml.*\n$/),
    });
  });

  test("a job with an image runs on the host only with --ignore-images", async () => {
    const { muster, dev } = await unstarted();
    const text = readFileSync(example("hello.yaml"), "utf8")
      .replace("echo", `touch ${muster.path("ran")}; echo`)
      .replace(/^( *)command/m, "$1image: python:3.8\n$&");
    const file = muster.write("image.yaml", text);
    expect(await dev("--exit", file)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/image\.yaml.*python:3\.8.*--ignore-images/),
    });
    expect(existsSync(muster.path("ran"))).toBe(false);
    expect(await dev("--exit", "--ignore-images", file)).toMatchObject({ code: 0 });
    expect(existsSync(muster.path("ran"))).toBe(true);
  });

  test("--exit leaves an earlier job for the next dev", async () => {
    const { muster, dev } = await unstarted();
    await muster.start();
    const id = await muster.submit("exec sleep 600");
    await muster.untilState(id, JobState.RUNNING);
    await muster.server.stop("SIGINT");
    expect(await dev("--exit", example("hello.yaml"))).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Leaving 1 earlier job"),
    });
    await muster.start();
    expect((await muster.untilState(id, JobState.RUNNING)).runs).toHaveLength(2);
  });

  test("stopping it stops its jobs", async () => {
    const { muster } = await unstarted();
    await muster.start();
    const id = await muster.submit("sh -c 'echo $PPID'; exec sleep 600");
    const pid = Number(await eventually(async () => (await muster.output(id)) || undefined));
    expect(isAlive(pid)).toBe(true);
    expect(await muster.server.stop("SIGINT")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(`${id} was stopped and queued again`),
    });
    await eventually(() => !isAlive(pid));
  });
});
