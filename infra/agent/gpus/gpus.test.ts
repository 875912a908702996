import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { breakTool, standInAmd, standInNvidia, uuidOf } from "../../../test/support/gpus.js";
import { logger, tempDir } from "../testing/bench.js";
import { Gpus } from "./gpus.js";

const GPU = "nvidia.com/gpu";
const open = (dir, options = {}, env = {}) => Gpus.open({ logger, ...options }, { PATH: dir, ...env });
const nodeOf = (gpus) => gpus.describe(create(NodeSpecSchema));
const faultsOf = async (gpus) => gpus.probe().then(() => nodeOf(gpus).devices.map(({ fault }) => fault));

test("NVIDIA's cards and MIG instances are offered, less a display card", async () => {
  const dir = tempDir();
  const display = [{ name: "NVIDIA DGX Display", ecc: "[N/A]" }, { name: "NVIDIA T400" }];
  standInNvidia(dir, [
    { load: 87, usedMib: 1024 },
    { mig: ["3g.40gb", "1g.10gb"], load: "[N/A]" },
    ...display,
  ]);
  const gpus = await open(dir, { ignoreGpu: ["3"] });
  const { resources, devices, labels } = nodeOf(gpus);
  expect(resources).toEqual({ [GPU]: "1", "nvidia.com/mig-3g.40gb": "1", "nvidia.com/mig-1g.10gb": "1" });
  expect(labels["nvidia.com/gpu.product"]).toBe("NVIDIA-A100-SXM4-80GB");
  expect(devices).toMatchObject([
    { id: uuidOf(0), index: "0", memoryBytes: 80n * 2n ** 30n, fault: "" },
    { id: "MIG-10c0ffee", index: "1:0", fault: "" },
    { id: "MIG-11c0ffee", index: "1:1" },
  ]);
  expect(gpus.readingOf(gpus.offered[0])).toEqual({ load: 0.87, usedBytes: 2 ** 30, fault: "" });
  expect(gpus.environmentFor(gpus.offered.slice(0, 1), false).env).toEqual({
    CUDA_VISIBLE_DEVICES: "0",
    CUDA_DEVICE_ORDER: "PCI_BUS_ID",
  });
  await expect(open(dir, { resources: { [GPU]: "3" } })).rejects.toThrow("can see only 2");
  await expect(open(dir, { resources: { [GPU]: "0.5" } })).rejects.toThrow("whole number");
  await expect(open(dir, { ignoreGpu: ["9"] })).rejects.toThrow('no GPU "9"');
});

test("a card that is lost before the agent starts is shown, and shifts no job onto another's card", async () => {
  const dir = tempDir();
  const lost = "Unable to determine the device handle for GPU0: 0000:01:00.0: Unknown Error";
  breakTool(dir, "nvidia-smi", `echo '${lost}'; echo '1, ${uuidOf(1)}, 81920, 0, 0, 0, NVIDIA H100'`);
  const gpus = await open(dir);
  expect(await faultsOf(gpus)).toEqual(["", expect.stringMatching(/lost/)]);
  expect(gpus.environmentFor(gpus.offered.slice(0, 1), false).names).toEqual([uuidOf(1)]);
});

test("AMD's cards are named to ROCm by UUID", async () => {
  const dir = tempDir();
  standInAmd(dir, [{}, { load: 50, usedMib: 2048 }]);
  const gpus = await open(dir);
  expect(nodeOf(gpus).resources).toEqual({ "amd.com/gpu": "2" });
  expect(gpus.offered[1]).toMatchObject({ model: "AMD Instinct MI300X", file: "dri/renderD129" });
  expect(gpus.readingOf(gpus.offered[1])).toEqual({ load: 0.5, usedBytes: 2 ** 31, fault: "" });
  expect(gpus.environmentFor(gpus.offered.slice(1), false).env).toMatchObject({
    ROCR_VISIBLE_DEVICES: "GPU-de8287300da37c71",
    CUDA_VISIBLE_DEVICES: "0",
  });
});

test.each([
  ["nvidia-smi", standInNvidia],
  ["amd-smi", standInAmd],
])("%s: a fault takes out the cards that it concerns, until it has gone", async (tool, standIn) => {
  const dir = tempDir();
  const mismatch = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18";
  breakTool(dir, tool, mismatch);
  const gpus = await open(dir, { probeTimeoutMs: 4000 });
  expect(nodeOf(gpus)).toMatchObject({ devices: [], gpuProblem: expect.stringMatching(/version mismatch/) });
  standIn(dir, [{}, {}, { ecc: 2 }]);
  expect(await faultsOf(gpus)).toEqual(["", "", "uncorrected ECC errors since its last reset: 2"]);
  standIn(dir, [{}, { lost: true }, {}]);
  expect(await faultsOf(gpus)).toEqual(["", expect.stringMatching(/lost/), ""]);
  expect(gpus.environmentFor(gpus.offered.slice(2), false).names).toEqual([gpus.offered[2].id]);
  breakTool(dir, tool, mismatch);
  expect(await faultsOf(gpus)).toEqual(Array(3).fill(expect.stringMatching(/version mismatch/)));
  breakTool(dir, tool, "sleep 600");
  expect(await faultsOf(gpus)).toEqual(Array(3).fill(`${tool} did not answer within 4 s`));
  standIn(dir, [{}, {}, {}]);
  await expect.poll(() => faultsOf(gpus), { timeout: 20_000 }).toEqual(["", "", ""]);
});

test("the operator's check takes out the devices that it names, or else the node", async () => {
  const resources = { [GPU]: "2" };
  const one = await open(tempDir(), { resources, healthCheck: "echo 'GPU 1: Xid 79'; exit 1" });
  expect([await faultsOf(one), one.unwell]).toEqual([["", "the health check failed: Xid 79"], ""]);
  const all = await open(tempDir(), { resources, healthCheck: "echo /data is not mounted >&2; exit 1" });
  expect(nodeOf(all).unwell).toBe("the health check failed: /data is not mounted");
});

test.each([
  ["2,3", ["2", "3"]],
  ["GPU-8f6a,MIG-11c0", ["GPU-8f6a", "MIG-11c0"]],
  ["NoDevFiles", []],
  ["1,-1,2", ["1"]],
  [undefined, []],
])("in a Slurm allocation with CUDA_VISIBLE_DEVICES=%s, only those are offered", async (visible, names) => {
  const dir = tempDir();
  standInNvidia(dir, [{}, {}, {}, {}]);
  const gpus = await open(dir, {}, { SLURM_JOB_ID: "1", CUDA_VISIBLE_DEVICES: visible });
  expect(gpus.environmentFor(gpus.offered, false).names).toEqual(names);
});
