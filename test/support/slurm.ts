// Two nodes, n1 and n2, behind Slurm's commands.
import { delimiter } from "node:path";
import type { Muster } from "./muster.js";

/** Installs the commands, and puts them first on the sandbox's PATH. */
export async function installSlurm(muster: Muster): Promise<void> {
  const bin = muster.path("slurm-bin");
  await muster.ok(["slurm", "install", bin]);
  muster.env.PATH = [bin, muster.env.PATH].join(delimiter);
}

export async function startSlurmNodes(muster: Muster, nodes = ["n1", "n2"]): Promise<void> {
  const agents = nodes.map((node) => muster.startAgent({ node, args: ["--resource", "nvidia.com/gpu=2"] }));
  await Promise.all([installSlurm(muster), ...agents]);
}
