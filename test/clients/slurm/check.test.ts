import { join } from "node:path";
import { expect, test } from "vitest";
import { useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";
import { startSlurmNodes } from "../../support/slurm.js";

const packages = [
  "submitit==1.5.4",
  "dask-jobqueue==0.9.0",
  "snakemake==9.27.2",
  "snakemake-executor-plugin-slurm==2.8.0",
  "snakemake-executor-plugin-slurm-jobstep==0.6.1",
];
const muster = useMuster();

test("scripts, submitit, Dask and Snakemake pass the black-box check", { timeout: 900_000 }, async () => {
  const [python] = await Promise.all([pythonWith({ packages }), startSlurmNodes(muster)]);
  const check = muster.spawnProgram(python, [join(import.meta.dirname, "check.py")], { env: PYTHON_ENV });
  const { stdout, stderr } = await check.exited;
  expect(stdout + stderr).toContain("20 passed, 0 failed");
});
