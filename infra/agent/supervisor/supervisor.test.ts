import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { eventually } from "../../../test/support/process.js";
import { podKey } from "../executor.js";
import { isAlive, openBench, sh } from "../testing/bench.js";
import { processTable, psTable } from "./processes.js";
import { parseStatus, readStatusText } from "./status.js";

const STUBBORN = "trap '' TERM; echo ready; sleep 600";

describe("stopping a pod", () => {
  test("gives its processes the grace period, even after the first has exited", async () => {
    const bench = await openBench();
    const saver = `trap '${bench.gate()}; echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done`;
    const containers = [sh('sh -c "$SAVER"; true', { env: [{ name: "SAVER", value: saver }] })];
    const ref = bench.start({ containers, graceSeconds: 600 });
    await bench.printed(ref, "ready");
    bench.stop(ref);
    await eventually(async () => (await bench.read(`pods/${podKey(ref)}/status`)).includes("ended"));
    bench.release();
    expect(await bench.exited(ref)).toMatchObject({
      cause: Cause.CANCELLED,
      message: "enough",
      exitCode: 143,
    });
    expect((await bench.output(ref)).stdout).toBe("ready\nsaved\n");
  });

  test("kills it after the grace period, or at once if its run was replaced", async () => {
    const bench = await openBench();
    for (const [graceSeconds, immediately] of [
      [1, false],
      [600, true],
    ]) {
      const ref = bench.start({ containers: [sh(STUBBORN)], graceSeconds });
      await bench.printed(ref, "ready");
      bench.stop(ref, immediately);
      expect(await bench.exited(ref)).toMatchObject({ cause: Cause.CANCELLED, exitCode: 137 });
    }
  });

  test("before it has started runs nothing", async () => {
    const bench = await openBench();
    const ref = bench.start("sleep 600");
    bench.stop(ref);
    expect((await bench.exited(ref)).cause).toBe(Cause.CANCELLED);
    await bench.run("true");
    expect(bench.report(ref).start).toBeUndefined();
  });

  test("happens by itself at its deadline", async () => {
    const { exit } = await (await openBench()).run({ containers: [sh("sleep 600")], deadlineSeconds: 1 });
    expect(exit).toMatchObject({ cause: Cause.DEADLINE, message: "ran past its deadline of 1 s" });
  });
});

test.each([
  ["in the background", "sleep 600"],
  ["that ignores SIGTERM", "(trap '' TERM; touch ready; exec sleep 600)"],
  ...(process.platform === "linux" ? [["in a session of its own", "setsid sleep 600 >/dev/null 2>&1"]] : []),
])("a process left %s is gone when the exit is reported", async (_, leftover) => {
  const ready = leftover.includes("ready") ? "until [ -e ready ]; do sleep 0.05; done" : "sleep 0.1";
  const { stdout, exit } = await (await openBench()).run(`${leftover} & echo $!; ${ready}`);
  expect([exit.exitCode, Number(stdout) > 0, isAlive(stdout)]).toEqual([0, true, false]);
});

describe("a new agent", () => {
  async function leaveRunning(pod) {
    const bench = await openBench();
    const ref = bench.start(pod(bench));
    await bench.printed(ref, "ready");
    await bench.executor.close();
    const dir = join(bench.dir, "pods", podKey(ref));
    const [leader] = parseStatus(readStatusText(dir)).leaders;
    return { bench, ref, dir, leader: leader.pid, supervisor: processTable().info(leader.pid).parent };
  }

  test("reports what a pod did while there was none", async () => {
    const { bench, ref, supervisor } = await leaveRunning((bench) => ({
      initContainers: [sh(`echo ready; ${bench.gate()}`, { name: "init" })],
      containers: [sh("echo later; exit 7")],
    }));
    bench.release();
    await eventually(() => !isAlive(supervisor));
    await bench.open();
    expect(await bench.exited(ref)).toMatchObject({ exitCode: 7, outputTail: "ready\nlater" });
  });

  test("follows a running pod to its end", async () => {
    const { bench, ref } = await leaveRunning((bench) => `echo ready; ${bench.gate()}; exit 9`);
    await bench.open();
    expect(bench.report(ref)).toMatchObject({ start: expect.anything() });
    expect(bench.report(ref).exit).toBeUndefined();
    bench.release();
    expect((await bench.exited(ref)).exitCode).toBe(9);
  });

  test("finishes a stop that was under way", async () => {
    const bench = await openBench();
    const ref = bench.start({ containers: [sh(STUBBORN)], graceSeconds: 1 });
    await bench.printed(ref, "ready");
    bench.stop(ref);
    await bench.executor.close();
    await bench.open();
    expect(await bench.exited(ref)).toMatchObject({ cause: Cause.CANCELLED, message: "enough" });
  });

  test("calls a vanished pod lost, and leaves alone the process that now has its pid", async () => {
    const { bench, ref, dir, leader, supervisor } = await leaveRunning(() => "echo ready; sleep 600");
    for (const pid of [supervisor, -leader]) process.kill(pid, "SIGKILL");
    await eventually(() => !isAlive(leader));
    const bystander = await leaveRunning(() => "echo ready; sleep 600");
    await bystander.bench.open();
    writeFileSync(join(dir, "status"), `began 0 ${bystander.leader} another-time\n`);
    await bench.open();
    expect((await bench.exited(ref)).cause).toBe(Cause.LOST);
    expect(isAlive(bystander.leader)).toBe(true);
  });
});

test("ps stands in for /proc", () => {
  const info = psTable().info(process.pid);
  expect(info).toMatchObject({ parent: process.ppid, birth: expect.stringMatching(/\d\d:\d\d:\d\d \d{4}$/) });
  expect(psTable().residentBytes(process.pid)).toBeGreaterThan(2 ** 20);
});
