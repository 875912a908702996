import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { SignalScope } from "../../../gen/muster/v1/spec_pb.js";
import { eventually } from "../../../test/support/process.js";
import { podKey } from "../executor.js";
import { isAlive, openBench, sh } from "../testing/bench.js";
import { Interleaver } from "./interleaver.js";
import { processTable, psTable } from "./processes.js";
import { parseStatus, readStatusText } from "./status.js";
import { TimeLimit } from "./time-limit.js";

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

const trainer = (signal, onSignal) =>
  `${process.execPath} -e 'process.on("${signal}", () => { ${onSignal} }); console.log("ready", process.pid); setInterval(() => {}, 999)'`;
const pidIn = async (bench, ref) =>
  Number(await eventually(async () => /ready (\d+)/.exec((await bench.output(ref)).all)?.[1]));

test.each([
  ["in a group of its own", (command) => `timeout 1h ${command}; echo end`],
  ["in a session of its own", (command) => `setsid ${command} & wait`],
  ["that is suspended", (command) => command, "SIGSTOP"],
])("a process %s handles a stop", async (_, wrap, signal) => {
  const bench = await openBench();
  const save = `setTimeout(() => { fs.writeFileSync("${bench.dir}/saved", "yes"); process.exit() }, 300)`;
  const ref = bench.start({ containers: [sh(wrap(trainer("SIGTERM", save)))], graceSeconds: 600 });
  process.kill(await pidIn(bench, ref), signal ?? 0);
  bench.stop(ref);
  await bench.exited(ref);
  expect(existsSync(join(bench.dir, "saved"))).toBe(true);
});

test("a warning and a signal reach the process that handles them, and a deadline can be moved", async () => {
  const bench = await openBench();
  const script = `echo $MUSTER_DEADLINE; ${trainer("SIGUSR2", 'console.log("heard")')}; echo "the shell lived"`;
  const warning = { signal: "SIGUSR2", secondsBefore: 1000 };
  const ref = bench.start({ containers: [sh(script)], deadlineSeconds: 3600, warning });
  const pid = await pidIn(bench, ref);
  expect(Number.parseInt((await bench.output(ref)).all, 10) - Date.now() / 1000).toBeCloseTo(3600, -2.5);
  bench.executor.signal(ref, "SIGUSR2", SignalScope.UNSPECIFIED);
  await bench.printed(ref, "heard\n");
  bench.executor.setDeadline(ref, 1000);
  await bench.printed(ref, "heard\nheard\n");
  process.kill(pid, "SIGINT");
  expect(await bench.exited(ref)).toMatchObject({ exitCode: 0, warned: true });
  expect((await bench.output(ref)).stdout).toContain("the shell lived");
});

test("setting the clock moves no deadline", () => {
  const limit = new TimeLimit({ deadlineSeconds: 3600, warning: undefined });
  vi.setSystemTime(Date.now() + 7_200_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(limit.isOver).toBe(false);
});

test("the first container of a fail-fast pod to fail stops the others", async () => {
  const containers = [sh("sleep 600", { name: "a" }), sh("exit 4", { name: "b" })];
  const { exit } = await (await openBench()).run({ containers, failFast: true });
  expect(exit).toMatchObject({ cause: Cause.EXIT_CODE, message: 'container "b" exited with code 4' });
});

test("a pod that asked for no memory may use what nobody holds, and is stopped when that is needed", async () => {
  const bench = await openBench({ memory: "400Mi" });
  const hold = `${process.execPath} -e 'const held = Buffer.alloc(200 * 2 ** 20, 1); console.log("ready"); setInterval(() => held, 999)'`;
  const open = bench.start(hold);
  await bench.printed(open, "ready");
  expect((await bench.run({ containers: [sh("sleep 1")], requests: { memory: "50Mi" } })).exit.exitCode).toBe(
    0,
  );
  expect(bench.report(open).exit).toBeUndefined();
  const asking = bench.start({ containers: [sh("sleep 600")], requests: { memory: "300Mi" } });
  const exit = await bench.exited(open);
  expect(exit).toMatchObject({
    cause: Cause.OUT_OF_MEMORY,
    message: expect.stringContaining("ran short of memory"),
  });
  expect(Number(exit.peakMemoryBytes)).toBeGreaterThan(200 * 2 ** 20);
  expect(bench.report(asking).exit).toBeUndefined();
});

describe("whatever is broken, a pod is followed or known to be gone", () => {
  async function running() {
    const bench = await openBench();
    const ref = bench.start(`echo ready $$; ${bench.gate()}`);
    const pid = await pidIn(bench, ref);
    const dir = join(bench.dir, "pods", podKey(ref));
    const supervisor = processTable().info(processTable().info(pid).parent).parent;
    return { bench, ref, pid, dir, supervisor };
  }

  test("its record, which its supervisor writes again", async () => {
    const { bench, ref, dir } = await running();
    await bench.executor.close();
    for (const name of ["pod.json", "status"]) writeFileSync(join(dir, name), "{");
    await bench.open();
    bench.release();
    expect(await bench.exited(ref)).toMatchObject({ cause: Cause.UNSPECIFIED, exitCode: 0 });
  });

  test("its supervisor, and the next pod gets another", async () => {
    const { bench, ref, pid, supervisor } = await running();
    process.kill(supervisor, "SIGKILL");
    const exit = await bench.exited(ref);
    expect(exit).toMatchObject({
      cause: Cause.NODE_FAULT,
      message: expect.stringContaining("supervisor was killed"),
    });
    expect([isAlive(pid), exit.outputTail]).toEqual([false, `ready ${pid}`]);
    expect((await bench.run("true")).exit.exitCode).toBe(0);
  });

  test("its supervisor and its record, whose file is named", async () => {
    const { bench, ref, pid, dir, supervisor } = await running();
    await bench.executor.close();
    process.kill(supervisor, "SIGKILL");
    await eventually(() => !isAlive(supervisor));
    writeFileSync(join(dir, "pod.json"), JSON.stringify({ assignment: "garbled" }));
    await bench.open();
    expect(isAlive(pid)).toBe(false);
    expect(await bench.exited(ref)).toMatchObject({
      cause: Cause.NODE_FAULT,
      message: expect.stringContaining(dir),
    });
  });

  test("the agent's whole directory", async () => {
    const { bench, pid, supervisor } = await running();
    await bench.executor.close();
    rmSync(bench.dir, { recursive: true, maxRetries: 5 });
    mkdirSync(bench.dir);
    await bench.open();
    expect(isAlive(pid)).toBe(false);
    await eventually(() => !isAlive(supervisor));
  });
});

test.each([0, 1, 2])(
  "a progress bar makes way for a message, if it is read after %i of its writes",
  (position) => {
    const shown = [];
    const interleaver = new Interleaver((data) => shown.push(data));
    const reads = [
      ["loss 0.5", false],
      ["\n", false],
    ].toSpliced(position, 0, ["\r10%\r   \r\r10%\r20%", true]);
    for (const [text, stderr] of reads) interleaver.push(Buffer.from(text), stderr);
    interleaver.flush();
    expect(Buffer.concat(shown).toString()).toBe("\r10%\r   \rloss 0.5\n\r10%\r20%");
  },
);
