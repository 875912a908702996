import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort, useMuster } from "../../support/muster.js";
import { condaWith } from "../../support/python.js";
import { startSlurmNodes } from "../../support/slurm.js";

const muster = useMuster();

test("Lightning trains on two nodes under srun, and requeues itself on its signal", async () => {
  const bin = await condaWith("pytorch-cpu=2.14.1", "lightning", "accelerate");
  // Lightning's ranks meet at the first node's name.
  await startSlurmNodes(muster, ["127.0.0.1", "127.0.0.2"]);
  muster.write(
    "job.sh",
    `#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --time=20 --signal=SIGUSR1@90 --output=log
export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 MASTER_PORT=${await freePort()}
srun ${join(bin, "python")} ${join(import.meta.dirname, "train.py")}
`,
  );
  const sbatch = muster.spawnProgram("sbatch", ["--wait", "job.sh"]);
  const isTraining = () => [0, 1].every((rank) => existsSync(muster.path(`training-${rank}`)));
  await expect.poll(isTraining, { timeout: 600_000, interval: 500 }).toBe(true);
  await muster.spawnProgram("scancel", ["--signal=USR1", "1"]).exited;

  const { code } = await sbatch.exited;
  const log = readFileSync(muster.path("log"), "utf8");
  expect(code, log).toBe(0);
  const lines = [...log.matchAll(/^rank (\d) resumed at epoch (\d+) and learned (.*)$/gm)];
  expect(lines.map(([, rank]) => rank).sort()).toEqual(["0", "1"]);
  expect(Math.min(...lines.map(([, , epoch]) => Number(epoch)))).toBeGreaterThanOrEqual(2);
  expect(new Set(lines.map(([, , , weight]) => weight)).size).toBe(1);
  expect((await muster.jobs.getJob({ jobId: "1" })).runs).toHaveLength(2);
});
