import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";
import { startSlurmNodes } from "../../support/slurm.js";

const packages = [
  "hydra-core==1.3.8",
  "hydra-submitit-launcher==1.2.0",
  "submitit==1.5.4",
  "parsl==2026.10.26",
];
const muster = useMuster();
let python: string;

beforeAll(async () => {
  [python] = await Promise.all([pythonWith({ packages }), startSlurmNodes(muster)]);
});

function run(script: string, ...args: string[]) {
  const env = { ...PYTHON_ENV, PATH: `${join(python, "..")}:${muster.env.PATH}` };
  return muster.spawnProgram(python, [join(import.meta.dirname, script), ...args], { env }).exited;
}

test("Hydra runs a sweep as an array with a GPU each, and reports the trial that failed", async () => {
  const launcher = ["timeout_min=10", "gpus_per_node=1", "mem_gb=1", "array_parallelism=2"];
  const { code, stderr } = await run(
    "sweep.py",
    ...["--multirun", "hydra/launcher=submitit_slurm", "+rate=1,2,0"],
    ...launcher.map((each) => `hydra.launcher.${each}`),
  );
  expect([code, stderr]).toEqual([1, expect.stringContaining("ZeroDivisionError")]);
  const results = ["trial-1", "trial-2"].map((name) => readFileSync(muster.path(name), "utf8"));
  expect(results).toEqual(["1.0 task 0 gpus 1", "0.5 task 1 gpus 1"]);
});

test("Parsl runs apps on a block of two whole nodes, and gives it back", async () => {
  const { code, stdout, stderr } = await run("apps.py");
  expect([code, stdout], stderr).toEqual([0, "n1 n2\n"]);
  const [block] = (await muster.jobs.listJobs({ pageSize: 1 })).jobs;
  expect((await muster.untilState(block.id, JobState.CANCELLED)).podCount).toBe(2);
});
