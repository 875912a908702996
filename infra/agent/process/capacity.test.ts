import { availableParallelism } from "node:os";
import { expect, test } from "vitest";
import { tempDir } from "../testing/bench.js";
import { detectCapacity } from "./capacity.js";

test("a machine offers its CPUs, memory and disk, unless told otherwise", () => {
  const resources = detectCapacity(tempDir(), {}, {});
  expect(Object.keys(resources)).toEqual(["cpu", "memory", "ephemeral-storage"]);
  expect(resources.cpu).toBe(`${availableParallelism()}`);
  expect(detectCapacity(tempDir(), { cpu: "1.5" }, {}).cpu).toBe("1500m");
});

test("in a Slurm allocation, only what was inherited is offered", () => {
  const env = { SLURM_JOB_ID: "1", SLURM_CPUS_ON_NODE: "1", SLURM_MEM_PER_CPU: "256" };
  expect(detectCapacity(tempDir(), {}, env)).toMatchObject({ cpu: "1", memory: "256Mi" });
});
