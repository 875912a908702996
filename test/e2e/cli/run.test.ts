import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { MUSTER, useMuster } from "../../support/muster.js";

const untilFile = (name) => `until [ -e ${name} ]; do sleep 0.1; done`;

describeBackEnds("muster run", (backEnd) => {
  const muster = useMuster(backEnd);
  beforeAll(async () => {
    await muster.startAgent();
  });

  test("prints the job's output and exits with its code", async () => {
    const { code, stdout, stderr } = await muster.cli([
      "run",
      "--",
      "sh",
      "-c",
      "echo hi; echo oh >&2; exit 3",
    ]);
    expect({ code, stdout }).toEqual({ code: 3, stdout: "hi\n" });
    expect(stderr).toMatch(/^oh\n.*failed: .*3/m);
  });

  test("gives the job the caller's directory and virtual environment, and no other variable", async () => {
    muster.write("project/venv/bin/python", '#!/bin/sh\n. "./$1"\n', 0o755);
    muster.write("project/train.py", 'echo "$VIRTUAL_ENV,$SHARED,$SECRET"');
    const venv = muster.path("project/venv");
    const env = { PATH: `${venv}/bin:${muster.env.PATH}`, VIRTUAL_ENV: venv, SHARED: "a=b", SECRET: "s" };
    const args = ["run", "--quiet", "--env", "SHARED", "--", "python", "train.py"];
    expect(await muster.cli(args, { env, cwd: muster.path("project") })).toEqual({
      code: 0,
      stdout: `${venv},a=b,\n`,
      stderr: "",
    });
    expect((await muster.json(["jobs"])).jobs[0].name).toBe("train.py");
  });

  test("leaves an env file to the node, although Node has an option of that name", async () => {
    const args = ["run", "--env-file", "only-there.env", "--", "true"];
    const { code, stderr } = await muster.spawnProgram(MUSTER, args).exited;
    expect([code, stderr]).toEqual([1, expect.stringMatching(/failed: the env file .*only-there/)]);
  });

  test("passes arguments as they are", async () => {
    const words = ["$$", "$(PATH)", "a b", "", "--json", "*"];
    expect(await muster.ok(["run", "printf", "<%s>", ...words])).toBe(
      words.map((word) => `<${word}>`).join(""),
    );
  });

  test("stops a job at its time limit, and explains a program that is not there", async () => {
    const [late, missing] = await Promise.all([
      muster.cli(["run", "--time", "1s", "--", "sleep", "600"]),
      muster.cli(["run", "--", "no-such-program"]),
    ]);
    expect(late).toMatchObject({ code: 143, stderr: expect.stringMatching(/failed: .*deadline/) });
    expect(missing.stderr).toMatch(/failed: .*no-such-program/);
    expect(missing.code).not.toBe(0);
  });

  test("detaches on Ctrl-C, and logs picks the job up", async () => {
    const run = muster.spawn(["run", "--", "sh", "-c", `echo one; ${untilFile("detached")}; echo two`]);
    await run.printed("one\n");
    const { code, stderr } = await run.stop("SIGINT");
    const [, id] = /muster logs -f (\w+)/.exec(stderr);
    expect(code).toBe(130);
    expect((await muster.jobs.getJob({ jobId: id })).state).toBe(JobState.RUNNING);
    muster.write("detached", "");
    expect(await muster.ok(["logs", "-f", id])).toBe("one\ntwo");
  });

  test("is quiet when its reader goes away", async () => {
    const script = `"${process.execPath}" "${MUSTER}" run --quiet -- seq 300000 | head -1`;
    expect(await muster.spawnProgram("sh", ["-c", script]).exited).toEqual({
      code: 0,
      stdout: "1\n",
      stderr: "",
    });
  });

  test("goes on through a crash of the server, with no output lost or repeated", async () => {
    const script = `echo before; ${untilFile("restarted")}; echo after; exit 7`;
    const run = muster.spawn(["run", "--job-set", "crash", "--", "sh", "-c", script]);
    await run.printed("before\n");
    const audit = muster.spawn(["audit", "--follow", "--json", "--job-set", "crash"]);
    await audit.printed("podStarted");
    await muster.restart("SIGKILL");
    muster.write("restarted", "");
    expect(await run.exited).toMatchObject({ code: 7, stdout: "before\nafter\n" });
    expect(run.stderr.match(/Waiting for the server.*/g)).toEqual([expect.not.stringMatching(/http\/2/i)]);
    await audit.printed("jobEnded");
    expect((await audit.stop()).stdout.trimEnd()).toBe(
      await muster.ok(["audit", "--json", "--job-set", "crash"]),
    );
  });
});
