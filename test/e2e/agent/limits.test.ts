import { expect, test } from "vitest";
import { NodeState } from "../../../gen/muster/v1/node_service_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();

function submitTo(node, command, more = {}) {
  const pod = { containers: [{ name: "main", command }], nodeSelector: { "kubernetes.io/hostname": node } };
  return muster.submit("", { spec: { pods: [{ ...pod, requests: { cpu: "100m" }, ...more }] } });
}

const nodeNamed = async (name) =>
  (await muster.nodes.listNodes({})).nodes.find(({ spec }) => spec.name === name);
const holding = (mebibytes, until) => [
  process.execPath,
  "-e",
  `const held = Buffer.alloc(${mebibytes} * 2 ** 20, 1); console.log("holding");
   setInterval(() => held[0] && fs.existsSync(${JSON.stringify(until)}) && process.exit(), 100)`,
];

test("a memory hog is killed with its reason, and its neighbour and the agent live", async () => {
  const agent = await muster.startAgent({ node: "shared" });
  expect((await nodeNamed("shared")).spec.enforcement).toBe("watchdog");
  const requests = { cpu: "100m", memory: "200Mi" };
  const neighbour = await submitTo("shared", holding(100, muster.path("done")), { requests });
  await eventually(async () => (await muster.output(neighbour)).includes("holding"));

  // Neither half is too large by itself, and one has left the process group.
  const detach = "child_process.spawn(process.argv[1], process.argv.slice(2), { detached: true })";
  const halves = ["sh", "-c", `"$0" -e '${detach}' -- "$@" & "$@"`, process.execPath];
  const hog = await submitTo("shared", [...halves, ...holding(150, muster.path("never"))], { requests });
  const { failure, exitCode, runs } = await muster.untilState(hog, JobState.FAILED);
  expect([failure.cause, exitCode]).toEqual([Cause.OUT_OF_MEMORY, 137]);
  const peak = Math.ceil(Number(runs[0].pods[0].exit.peakMemoryBytes) / 2 ** 20);
  expect(peak).toBeGreaterThan(200);
  expect(failure.message).toContain(`ran out of memory: it asked for 200Mi, and its peak was ${peak}Mi`);

  muster.write("done", "");
  const lived = await muster.untilState(neighbour, JobState.SUCCEEDED);
  expect([lived.runs.length, agent.running]).toEqual([1, true]);
});

test.concurrent("an agent with --idle-exit stays while it has a job, then leaves with its node", async () => {
  const id = await submitTo("idle", ["sleep", "7"]);
  const flags = ["--dir", muster.agentDir("idle"), "--node", "idle", "--idle-exit", "6s"];
  expect((await muster.cli(["agent", ...flags])).code).toBe(0);
  expect((await muster.jobs.getJob({ jobId: id })).state).toBe(JobState.SUCCEEDED);
  expect((await nodeNamed("idle")).state).toBe(NodeState.LEFT);
});

test.concurrent("an agent with --lifetime takes no job that would outlast it, and gives back the one that it has", async () => {
  const tooLong = await submitTo("brief", ["true"], { deadlineSeconds: 3600 });
  const open = await submitTo("brief", ["sleep", "600"]);
  const flags = ["--dir", muster.agentDir("brief"), "--node", "brief", "--lifetime", "12s"];
  expect((await muster.cli(["agent", ...flags])).code).toBe(0);
  const { runs } = await muster.untilState(open, JobState.QUEUED);
  expect(runs).toMatchObject([
    { failure: { cause: Cause.EVICTED, message: expect.stringMatching(/lifetime/) } },
  ]);
  expect((await muster.jobs.getJob({ jobId: tooLong })).runs).toEqual([]);
});

test("`muster logs` says that a job's agent is away, and with --follow waits for it", async () => {
  const agent = await muster.startAgent({ node: "away" });
  const id = await submitTo("away", ["echo", "kept"]);
  await muster.untilState(id, JobState.SUCCEEDED);
  await agent.kill();
  const { code, stderr } = await muster.cli(["logs", id]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("on node away, whose agent is away")]);
  expect(stderr).not.toContain("Waiting for the server");

  const following = muster.spawn(["logs", "--follow", id]);
  await following.printed("whose agent is away; waiting for it");
  await muster.startAgent({ node: "away" });
  expect(await following.exited).toMatchObject({ code: 0, stdout: "kept\n" });
});
