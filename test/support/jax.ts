// Real JAX, and the example that trains with it.
import { join } from "node:path";
import type { Client } from "@connectrpc/connect";
import type { Coordinator, CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { eventually } from "./process.js";
import { PYTHON_ENV, pythonWith } from "./python.js";
import { ROOT, type Sandbox } from "./sandbox.js";

/** The newest JAX speaks `xla.coordination`, and 0.9.0 the `tensorflow` dialect. */
export function jaxPython(which: "newest" | "0.9.0" = "newest"): Promise<string> {
  return pythonWith(
    which === "newest" ? { packages: ["jax"], version: "3.13" } : { packages: ["jax==0.9.0"] },
  );
}

/** Python compiles JAX at every start unless it may keep the result. */
export const JAX_ENV = { ...PYTHON_ENV, PYTHONDONTWRITEBYTECODE: "" };

/** The start of a `muster run` command line for a JAX gang. */
export function runJax(ranks: number, ...flags: string[]): string[] {
  const env = Object.entries(JAX_ENV).flatMap(([name, value]) => ["--env", `${name}=${value}`]);
  return ["run", "--gang", String(ranks), "--jax", "--cpu", "100m", ...env, ...flags, "--"];
}

/** The example as a gang of three. At its first checkpoint ranks 1 and 2 wait in a barrier, until `release`. */
export async function startTraining(sandbox: Sandbox, python: string, name: string, ...flags: string[]) {
  const hold = `until [ -e ${sandbox.path(name, "go")} ]; do sleep 0.1; done`;
  const script = [
    join(ROOT, "examples/jax-train.py"),
    "--checkpoints",
    sandbox.path(name),
    "--on-checkpoint",
    hold,
  ];
  const jobId = await sandbox.ok([...runJax(3, "--detach", ...flags), python, ...script]);
  return { jobId, release: () => void sandbox.write(join(name, "go"), "") };
}

/** Waits until so many ranks wait at a barrier whose title has these words. */
export function untilWaiting(
  client: Client<typeof CoordinatorService>,
  id: string,
  words: string,
  ranks: number,
): Promise<Coordinator> {
  return eventually(async () => {
    const coordinator = await client.getCoordinator({ id });
    const barrier = coordinator.barriers.find(({ title, endTime }) => title.includes(words) && !endTime);
    return barrier?.arrived.length === ranks && coordinator;
  });
}
