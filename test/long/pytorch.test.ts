import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, useMuster } from "../support/muster.js";
import { condaWith } from "../support/python.js";

const muster = useMuster();

test("the PyTorch example sums over two ranks on two nodes", async () => {
  // PyPI's build for Linux brings several gigabytes of CUDA.
  const bin = await condaWith("pytorch-cpu=2.14.1");
  for (const node of ["a", "b"]) await muster.startAgent({ node, args: ["--advertise", "127.0.0.1"] });
  const loopback = `GLOO_SOCKET_IFNAME=${process.platform === "linux" ? "lo" : "lo0"}`;
  const command = [join(bin, "python"), join(ROOT, "examples/pytorch-all-reduce.py")];
  const output = await muster.ok([
    "run",
    "--gang",
    "2",
    "--spread",
    "--time",
    "10m",
    "--env",
    loopback,
    "--",
    ...command,
  ]);
  expect(output).toContain("rank 0 of 2: the sum is 3");
  expect(output).toContain("rank 1 of 2: the sum is 3");
  const { jobs } = await muster.jobs.listJobs({});
  expect(jobs[0].runs[0].pods.map(({ node }) => node.name).sort()).toEqual(["a", "b"]);
});
