import { statfsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { CPU, formatResources, MEMORY, parseResources, STORAGE } from "../../../domain/capacity/resources.js";

const MIB = 2 ** 20;

/** What the machine has, or the part of it that this process was given, but for what `given` sets. */
export function detectCapacity(
  dir: string,
  given: Readonly<Record<string, string>>,
  env: NodeJS.ProcessEnv = process.env,
): Record<string, string> {
  const { bavail, bsize } = statfsSync(dir);
  const cpus = least(availableParallelism(), Number(env.SLURM_CPUS_ON_NODE));
  const detected = {
    [CPU]: String(cpus),
    [MEMORY]: `${Math.floor(memoryBytes(env, cpus) / MIB)}Mi`,
    [STORAGE]: `${Math.floor((bavail * bsize) / MIB)}Mi`,
  };
  return formatResources(parseResources({ ...detected, ...given }, "resources"));
}

/** Of the limits that are set. */
function least(...limits: number[]): number {
  return Math.min(...limits.filter((limit) => limit > 0));
}

function memoryBytes(env: NodeJS.ProcessEnv, cpus: number): number {
  const slurm = [Number(env.SLURM_MEM_PER_NODE), Number(env.SLURM_MEM_PER_CPU) * cpus];
  return least(totalmem(), process.constrainedMemory() ?? 0, ...slurm.map((mebibytes) => mebibytes * MIB));
}
