import { execFile } from "node:child_process";
import { statfsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { promisify } from "node:util";
import {
  amountOf,
  CPU,
  formatResources,
  GPU,
  MEMORY,
  parseResources,
  STORAGE,
} from "../../../domain/capacity/resources.js";
import type { Environment } from "../executor.js";

const MIB = 2 ** 20;
const MAX_GPUS = 1024;
const NVIDIA_SMI_TIMEOUT_MS = 30_000;

export interface Gpus {
  /** As CUDA_VISIBLE_DEVICES spells them. */
  readonly ids: string[];
  /** What else a job needs for those ids to mean the same devices. */
  readonly env: Environment;
  readonly product?: string;
}

export interface Capacity {
  readonly resources: Record<string, string>;
  readonly gpus: Gpus;
}

/** What the machine has, or the part of it that this process was given, but for what `given` sets. */
export async function detectCapacity(
  dir: string,
  given: Readonly<Record<string, string>>,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Capacity> {
  const found = await detectGpus(env);
  const { bavail, bsize } = statfsSync(dir);
  const cpus = least(availableParallelism(), Number(env.SLURM_CPUS_ON_NODE));
  const detected = {
    [CPU]: String(cpus),
    [MEMORY]: `${Math.floor(memoryBytes(env, cpus) / MIB)}Mi`,
    [STORAGE]: `${Math.floor((bavail * bsize) / MIB)}Mi`,
    [GPU]: String(found?.ids.length ?? 0),
  };
  const resources = parseResources({ ...detected, ...given }, "resources");
  const gpus = firstGpus(found, Number(amountOf(resources, GPU)) / 1000);
  return { resources: formatResources(resources), gpus };
}

/** Of the limits that are set. */
function least(...limits: number[]): number {
  return Math.min(...limits.filter((limit) => limit > 0));
}

function memoryBytes(env: NodeJS.ProcessEnv, cpus: number): number {
  const slurm = [Number(env.SLURM_MEM_PER_NODE), Number(env.SLURM_MEM_PER_CPU) * cpus];
  return least(totalmem(), process.constrainedMemory() ?? 0, ...slurm.map((mebibytes) => mebibytes * MIB));
}

/** Undefined where nothing says which GPUs there are. */
async function detectGpus(env: NodeJS.ProcessEnv): Promise<Gpus | undefined> {
  const inherited = env.CUDA_VISIBLE_DEVICES ?? (env.SLURM_JOB_ID ? "" : undefined);
  if (inherited !== undefined) {
    const listed = inherited.split(",").map((id) => id.trim());
    // CUDA reads the list up to its first invalid entry, such as -1 or Slurm's NoDevFiles.
    const invalid = listed.findIndex((id) => !/^(\d+|(GPU|MIG)-.+)$/.test(id));
    const order = env.CUDA_DEVICE_ORDER;
    return {
      ids: invalid < 0 ? listed : listed.slice(0, invalid),
      env: order ? { CUDA_DEVICE_ORDER: order } : {},
    };
  }
  const query = ["--query-gpu=index,name", "--format=csv,noheader"];
  const answer = await promisify(execFile)("nvidia-smi", query, {
    env,
    timeout: NVIDIA_SMI_TIMEOUT_MS,
  }).catch(() => undefined);
  const rows = [...(answer?.stdout ?? "").matchAll(/^(\d+), *(.+)$/gm)];
  if (rows.length === 0) return undefined;
  return {
    ids: rows.map(([, index = ""]) => index),
    // nvidia-smi counts by bus, and CUDA by speed unless it is told otherwise.
    env: { CUDA_DEVICE_ORDER: "PCI_BUS_ID" },
    product: rows[0]?.[2]?.trim().replace(/[^A-Za-z0-9_.]+/g, "-"),
  };
}

function firstGpus(found: Gpus | undefined, count: number): Gpus {
  if (!Number.isInteger(count) || count > MAX_GPUS) {
    throw new Error(`${GPU} must be a whole number up to ${MAX_GPUS}, not ${count}`);
  }
  if (!found) return { ids: Array.from({ length: count }, (_, index) => String(index)), env: {} };
  if (count > found.ids.length) {
    throw new Error(`${GPU} is set to ${count}, but this agent can see only ${found.ids.length}`);
  }
  return { ...found, ids: found.ids.slice(0, count) };
}
