import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { standInNvidia, uuidOf } from "../support/gpus.js";
import { eventually, useMuster } from "../support/muster.js";

const muster = useMuster();
const cards = (...each) => standInNvidia(muster.path("smi"), each);
const run = async (...args) => (await muster.ok(["run", "-d", ...args])).trim().split("\n");
const onReal = ["--gpus", "1", "--selector", "kubernetes.io/hostname=real"];
const metrics = async () =>
  (await fetch(`${muster.url}/metrics`, { headers: { authorization: `Bearer ${muster.token}` } })).text();

beforeAll(async () => {
  cards({}, {});
  const env = { PATH: `${muster.path("smi")}:${process.env.PATH}` };
  const pretended = ["--resource", "nvidia.com/gpu=2", "--label", "pool=sweep"];
  await Promise.all([
    muster.startAgent({ node: "real", env, args: ["--probe-interval", "1s"] }),
    ...["a", "b"].map((node) => muster.startAgent({ node, args: pretended })),
  ]);
}, 120_000);

test("a sweep that crashes sets nothing aside, and one that meets a bad GPU loses no trial", async () => {
  const sweep = async (array, script) => {
    const flags = ["--array", array, "--retries", "2", "--gpus", "1", "--selector", "pool=sweep"];
    const ids = await run(...flags, "--", "sh", "-c", script);
    const states = [];
    for (const id of ids) states.push((await muster.untilEnded(id)).state);
    return states;
  };
  expect(await sweep("1-12", "exit 1")).toEqual(Array(12).fill(JobState.FAILED));
  expect((await muster.nodes.listNodes({})).nodes.map(({ outages }) => outages)).toEqual([{}, {}, {}]);
  const trial = '[ "$MUSTER_NODE$CUDA_VISIBLE_DEVICES" != a1 ] && sleep 0.3';
  expect(await sweep("1-40", trial)).toEqual(Array(40).fill(JobState.SUCCEEDED));
  expect(await muster.ok(["node", "show", "a"])).toMatch(
    /GPU 0, in service\n +GPU 1, set aside until .* failed quickly/,
  );
  expect(await metrics()).toContain('muster_gpus{cluster="local",node="a",state="set_aside"} 1');
}, 180_000);

test("a run that fails on a faulty GPU gets another, and uses no retry", async () => {
  const script = `[ $MUSTER_ATTEMPT = 2 ] || { until [ -e ${muster.path("broken")} ]; do sleep 0.1; done; exit 1; }`;
  const [id] = await run(...onReal, "--", "sh", "-c", script);
  await muster.untilState(id, JobState.RUNNING);
  cards({ ecc: 1 }, {});
  writeFileSync(muster.path("broken"), "");
  const { runs } = await muster.untilState(id, JobState.SUCCEEDED);
  expect(runs.map(({ pods }) => pods[0].devices)).toEqual([[uuidOf(0)], [uuidOf(1)]]);
  expect(await muster.ok(["explain", id])).toContain(
    `GPU 0 (${uuidOf(0)}) is faulty: uncorrected ECC errors`,
  );
  await muster.ok(["node", "drain", "real", "--gpu", "1", "--reason", "fan"]);
  expect(await muster.ok(["node", "show", "real"])).toMatch(/A100.*faulty.*\n.*drained by admin: fan/);
  await muster.ok(["node", "undrain", "real", "--gpu", uuidOf(1)]);
});

test("use is shown live and summed, and an idle holder is warned and then stopped", async () => {
  cards({ load: 50, usedMib: 2048 }, { load: 50, usedMib: 2048 });
  await muster.ok(["queue", "create", "strict", "--idle-gpu-time", "2s"]);
  const work = `timeout 1 sh -c 'while :; do :; done'; until [ -e ${muster.path("done")} ]; do sleep 0.2; done`;
  const [busy] = await run(
    ...onReal,
    "-q",
    "strict",
    "--cpu",
    "4",
    "--memory",
    "4Gi",
    "--",
    "sh",
    "-c",
    work,
  );
  await eventually(async () => expect(await muster.ok(["top"])).toMatch(/real +\d\.\d\/4 .* #\d +50% +2/));
  writeFileSync(muster.path("done"), "");
  const { runs } = await muster.untilState(busy, JobState.SUCCEEDED);
  expect(runs[0].pods[0].exit.use.cpus).toBeGreaterThan(0);
  expect(await muster.ok(["jobs", busy])).toMatch(
    /GPU load 50%.*\nWould fit in:? +--cpu [12] --memory 256Mi/,
  );
  const [used] = (await muster.json(["usage", "--queue", "strict"])).rows;
  expect(used.gpuHoursUsed / used.resourceHours["nvidia.com/gpu"]).toBeCloseTo(0.5);

  cards({}, {});
  const [idle] = await run(...onReal, "-q", "strict", "--retries", "1", "--", "sleep", "600");
  const ended = await muster.untilState(idle, JobState.FAILED);
  expect(ended.runs).toMatchObject([
    { failure: { cause: Cause.IDLE }, idleWarning: expect.stringMatching(/will be stopped/) },
  ]);
}, 120_000);

test("a notice outlives a crash of the server, and an array gets one", async () => {
  const [tried, told] = [muster.path("tried"), muster.path("told")];
  await muster.server.stop();
  await muster.start(["--notify-command", `touch ${tried}; while kill -0 $PPID; do sleep 0.2; done; exit 1`]);
  const ids = await run(
    "--notify",
    "start,end",
    "--array",
    "0-2",
    "--",
    "sh",
    "-c",
    "echo oops; exit $MUSTER_INDEX",
  );
  for (const id of ids) await muster.untilEnded(id);
  await eventually(() => existsSync(tried));
  await muster.server.stop("SIGKILL");
  await muster.start(["--notify-command", `cat >>${told}`]);
  await run("--notify", "fail", "--", "true");
  await run("--notify", "end", "--name", "last", "--", "echo", "all done");
  const notices = await eventually(async () => {
    expect(await metrics()).toContain('muster_notices_total{result="delivered"} 3');
    return readFileSync(told, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  });
  expect(notices.sort((a, b) => a.event.localeCompare(b.event))).toMatchObject([
    { event: "end", recipient: "admin", job: { name: "last", state: "succeeded" }, lastLines: "all done\n" },
    {
      event: "fail",
      array: { jobs: 3, succeeded: 1, failed: 2 },
      cause: { kind: "exit_code" },
      lastLines: expect.stringContaining("oops"),
    },
    { event: "start" },
  ]);
}, 120_000);

test("a lost node stays in the metrics until it is removed", async () => {
  await muster.server.stop();
  await muster.start(["--lease-timeout", "5s"]);
  await (await muster.startAgent({ node: "doomed" })).stop("SIGKILL");
  await eventually(async () =>
    expect(await metrics()).toContain('muster_nodes{cluster="local",state="lost"} 1'),
  );
  await muster.ok(["node", "remove", "doomed"]);
  await eventually(async () => expect(await metrics()).not.toContain('state="lost"'));
}, 120_000);
