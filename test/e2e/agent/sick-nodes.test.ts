// Mounts a small disk and makes PID namespaces, so it needs root.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, MUSTER, useMuster } from "../../support/muster.js";
import { bootMachine } from "../../support/reboots.js";

describe.skipIf(process.platform !== "linux" || process.getuid?.() !== 0)("a node", () => {
  const muster = useMuster();
  const on = (node) => ["--selector", `kubernetes.io/hostname=${node}`];
  const submit = (flags, script) => muster.ok(["run", "--detach", ...flags, "--", "sh", "-c", script]);
  const printed = (id, text) => eventually(async () => (await muster.output(id)).includes(text));
  const nodeNamed = async (name) =>
    (await muster.nodes.listNodes({})).nodes.find(({ spec }) => spec.name === name);

  test("that is shut down interrupts its jobs, whatever they exit with", async () => {
    const machine = await bootMachine(muster, "rebooted", "--cpu", "4");
    const once = "[ $MUSTER_ATTEMPT = 2 ] && exit; echo ready";
    const [sleeper, trainer] = await Promise.all([
      submit(on("rebooted"), `${once}; exec sleep 600`),
      submit(on("rebooted"), `trap 'sleep 0.3; echo saved; exit 0' TERM; ${once}; sleep 600 & wait`),
    ]);
    const after = await submit([...on("rebooted"), "--after", trainer], "true");
    for (const id of [sleeper, trainer]) await printed(id, "ready");
    await machine.shutDown();
    await bootMachine(muster, "rebooted", "--cpu", "4");
    const interrupted = { cause: Cause.EVICTED, message: expect.stringContaining("shutting down") };
    for (const id of [sleeper, trainer]) {
      expect((await muster.untilState(id, JobState.SUCCEEDED)).runs).toMatchObject([
        { failure: interrupted },
        {},
      ]);
    }
    expect(await muster.ok(["logs", trainer, "--attempt", "1"])).toBe("ready\nsaved");
    await muster.untilState(after, JobState.SUCCEEDED);
  });

  test("whose unit systemd stops for a shutdown stops its jobs first", async () => {
    muster.write("bin/systemctl", "#!/bin/sh\necho stopping; exit 1", 0o755);
    const agent = await muster.startAgent({ node: "unit", env: { INVOCATION_ID: "1" } });
    const id = await submit(on("unit"), "trap 'exit 0' TERM; echo ready; sleep 600 & wait");
    await printed(id, "ready");
    await agent.stop();
    expect((await muster.untilState(id, JobState.QUEUED)).runs[0].failure.cause).toBe(Cause.EVICTED);
  });

  test("with a full disk takes itself out, uses up no retry, and returns when there is room", async () => {
    const disk = muster.agentDir("full");
    mkdirSync(disk, { recursive: true });
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", disk]);
    onTestFinished(() => void execFileSync("umount", ["--lazy", disk]));
    const pool = ["--label", "pool=disk"];
    await Promise.all(["full", "well"].map((node) => muster.startAgent({ node, args: pool })));
    const gate = `until [ -e ${muster.path("go")} ]; do sleep 0.1; done`;
    const talker = await submit(on("full"), `echo ready; ${gate}; seq 100000`);
    await printed(talker, "ready");
    expect(() => writeFileSync(`${disk}/filler`, Buffer.alloc(2 ** 22))).toThrow("ENOSPC");
    muster.write("go", "");

    const pods = [
      {
        containers: [{ name: "main", command: ["echo", "hi"] }],
        requests: { cpu: "1" },
        nodeSelector: { pool: "disk" },
      },
    ];
    const { jobs } = await muster.jobs.submitJobs({ jobs: Array(40).fill({ spec: { pods } }) });
    for (const { jobId } of jobs) await muster.untilState(jobId, JobState.SUCCEEDED);
    const { runs } = await muster.untilState(talker, JobState.QUEUED);
    expect(runs[0].failure).toMatchObject({
      cause: Cause.NODE_FAULT,
      message: expect.stringContaining("no space left"),
    });
    for (const verb of [
      ["node", "list"],
      ["explain", talker],
    ])
      expect(await muster.ok(verb)).toMatch(/unwell.*is full/);

    rmSync(`${disk}/filler`);
    await muster.untilState(talker, JobState.SUCCEEDED);
    expect((await nodeNamed("full")).spec.unwell).toBe("");
  });

  test("whose directory is a copy of a running agent's is refused, and that one goes on", async () => {
    const original = await muster.startAgent({ node: "original" });
    const id = await submit(
      on("original"),
      `echo ready; until [ -e ${muster.path("end")} ]; do sleep 0.1; done`,
    );
    await printed(id, "ready");
    muster.write("agents/image/agent-id", readFileSync(`${muster.agentDir("original")}/agent-id`));
    execFileSync("cp", ["-a", muster.agentDir("original"), muster.agentDir("whole")]);
    for (const copy of ["image", "whole"]) {
      const { code, stderr } = await muster.cli(["agent", "--dir", muster.agentDir(copy), "--node", copy]);
      expect([code, stderr]).toEqual([1, expect.stringMatching(/is a copy.*empty/)]);
    }
    muster.write("end", "");
    expect((await muster.untilState(id, JobState.SUCCEEDED)).runs).toHaveLength(1);
    expect(original.stderr).not.toContain("no session");
  });

  test("keeps every byte for an attached reader, however slow, and gives the job its submitter's umask", async () => {
    await muster.startAgent({ node: "talkative", args: ["--output-limit", "64Ki"] });
    const run = [process.execPath, MUSTER, "run", "--quiet", ...on("talkative"), "--output", "copy", "--"];
    const script =
      'set -eo pipefail; umask 027; "$@" seq 2000000 | { sleep 2; cksum; }; seq 2000000 | cksum; cksum <copy';
    const { code, stdout } = await muster.spawnProgram("bash", ["-c", script, "bash", ...run]).exited;
    const sums = stdout.trim().split("\n");
    expect([code, sums]).toEqual([0, Array(3).fill(sums[1])]);
    expect(statSync(muster.path("copy")).mode & 0o777).toBe(0o640);
  });
});
