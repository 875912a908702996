import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../testing/bench.js";
import { detectCapacity } from "./capacity.js";

const GPU = "nvidia.com/gpu";

test("a machine with no GPU offers its CPUs, memory and disk, unless told otherwise", async () => {
  const dir = tempDir();
  const { resources } = await detectCapacity(dir, {}, { PATH: dir });
  expect(Object.keys(resources)).toEqual(["cpu", "memory", "ephemeral-storage"]);
  expect(resources.cpu).toBe(`${availableParallelism()}`);
  const told = await detectCapacity(dir, { cpu: "1.5", [GPU]: "2" }, { PATH: dir });
  expect([told.resources.cpu, told.gpus.ids]).toEqual(["1500m", ["0", "1"]]);
});

test("GPUs are those that nvidia-smi lists", async () => {
  const dir = tempDir();
  const script = "#!/bin/sh\necho '0, NVIDIA A100-SXM4-80GB'; echo '1, NVIDIA A100-SXM4-80GB'";
  writeFileSync(join(dir, "nvidia-smi"), script, { mode: 0o755 });
  const { gpus } = await detectCapacity(dir, {}, { PATH: dir });
  expect(gpus).toEqual({
    ids: ["0", "1"],
    env: { CUDA_DEVICE_ORDER: "PCI_BUS_ID" },
    product: "NVIDIA-A100-SXM4-80GB",
  });
  await expect(detectCapacity(dir, { [GPU]: "3" }, { PATH: dir })).rejects.toThrow("can see only 2");
  await expect(detectCapacity(dir, { [GPU]: "0.5" }, { PATH: dir })).rejects.toThrow("whole number");
});

test.each([
  ["2,3", ["2", "3"]],
  ["GPU-8f6a,MIG-11c0", ["GPU-8f6a", "MIG-11c0"]],
  ["NoDevFiles", []],
  ["1,-1,2", ["1"]],
  [undefined, []],
])(
  "in a Slurm allocation with CUDA_VISIBLE_DEVICES=%s, only what was inherited is offered",
  async (visible, ids) => {
    const env = {
      SLURM_JOB_ID: "1",
      SLURM_CPUS_ON_NODE: "1",
      SLURM_MEM_PER_CPU: "256",
      CUDA_VISIBLE_DEVICES: visible,
    };
    const { resources, gpus } = await detectCapacity(tempDir(), {}, env);
    expect([resources.cpu, resources.memory, gpus.ids]).toEqual(["1", "256Mi", ids]);
  },
);
