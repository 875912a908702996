import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, ROOT, useMuster } from "../../support/muster.js";
import { condaWith } from "../../support/python.js";
import { bootMachine } from "../../support/reboots.js";

const muster = useMuster();
const WORLD = join(import.meta.dirname, "world.py");
const PATIENCE_MS = 600_000;
let env: NodeJS.ProcessEnv;

beforeAll(async () => {
  // PyPI's build for Linux brings several gigabytes of CUDA.
  env = { PATH: `${await condaWith("pytorch-cpu=2.14.1", "lightning", "accelerate")}:${muster.env.PATH}` };
  for (const node of ["a", "b"]) await muster.startAgent({ node, args: ["--advertise", "127.0.0.1"] });
});

async function runGang(...command) {
  const loopback = `GLOO_SOCKET_IFNAME=${process.platform === "linux" ? "lo" : "lo0"}`;
  const variables = [loopback, "OMP_NUM_THREADS=1", "HF_HUB_OFFLINE=1"].flatMap((each) => ["--env", each]);
  return muster.ok(["run", "--gang", "2", "--spread", "--time", "10m", ...variables, "--", ...command], {
    env,
  });
}

test("the PyTorch example sums over two ranks on two nodes", async () => {
  const output = await runGang("python", join(ROOT, "examples/pytorch-all-reduce.py"));
  expect(output).toContain("rank 0 of 2: the sum is 3");
  expect(output).toContain("rank 1 of 2: the sum is 3");
  const { jobs } = await muster.jobs.listJobs({});
  expect(jobs[0].runs[0].pods.map(({ node }) => node.name).sort()).toEqual(["a", "b"]);
});

const ACCELERATE = `accelerate launch --multi_gpu --num_processes 4 --num_machines $WORLD_SIZE --machine_rank $RANK \\
  --main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT "$0" accelerate`;

test.each([
  ["torchrun", ["torchrun", "--nproc-per-node", "2", WORLD, "torchrun"]],
  ["Lightning", ["python", WORLD, "lightning"]],
  ["accelerate", ["sh", "-c", ACCELERATE, WORLD]],
])("%s trains as one world of two nodes with two processes each", async (_, command) => {
  const lines = [...(await runGang(...command)).matchAll(/^\[(\d)\] rank (\d) of (\d) learned (.*)$/gm)];
  const places = lines.map(([, pod, rank, size]) => `${pod}: ${rank}/${size}`);
  expect(places.sort()).toEqual(["0: 0/4", "0: 1/4", "1: 2/4", "1: 3/4"]);
  // Each saw other data, so their weights agree only if their gradients were shared.
  expect(new Set(lines.map((line) => line[4])).size).toBe(1);
});

test("the checkpoint example loses no step to three time limits, a preemption and a reboot", async () => {
  const example = [join(ROOT, "examples/pytorch-checkpoint.py"), "--steps", "1200"];
  const options = { cwd: muster.dir, env: { ...muster.env, ...env }, encoding: "utf8" } as const;
  const undisturbed = execFileSync("python", [...example, "--checkpoint", "whole.pt"], options);
  const boot = () => bootMachine(muster, "trainer", "--cpu", "1");
  const machine = await boot();
  const here = ["--selector", "kubernetes.io/hostname=trainer", "--detach"];
  const terms = ["--time", "60s", "--warn", "USR1@30s", "--resume", "20", "--grace", "1m"];
  const command = ["python", ...example, "--pause", "0.1"];
  const id = await muster.ok(["run", ...here, ...terms, "--priority-class", "low", "--", ...command], {
    env,
  });
  const logOf = (attempt) => muster.ok(["logs", id, "--attempt", `${attempt}`]);
  const training = (attempt) =>
    eventually(async () => (await logOf(attempt)).includes("starting"), PATIENCE_MS);

  await training(2);
  await muster.ok(["run", ...here, "--", "true"]);
  await training(3);
  await machine.shutDown();
  await boot();
  await eventually(
    async () => (await muster.jobs.getJob({ jobId: id })).state >= JobState.SUCCEEDED,
    PATIENCE_MS,
  );

  const { state, runs } = await muster.jobs.getJob({ jobId: id });
  const causes = runs.map(({ failure }) => failure?.cause);
  expect(state).toBe(JobState.SUCCEEDED);
  expect(causes.slice(0, 5)).toEqual([
    Cause.DEADLINE,
    Cause.PREEMPTED,
    Cause.EVICTED,
    Cause.DEADLINE,
    Cause.DEADLINE,
  ]);
  const log = (await Promise.all(runs.map(({ attempt }) => logOf(attempt)))).join("\n");
  const steps = (pattern) => [...log.matchAll(pattern)].map(([, step]) => Number(step));
  expect([...steps(/starting from step (\d+)/g), 1200]).toEqual([0, ...steps(/saved step (\d+)/g)]);
  expect(log.split("\n").at(-1)).toBe(undisturbed.trim().split("\n").at(-1));
});
