import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PYTHON_ENV, pythonWith } from "../../test/support/python.js";
import { ROOT } from "../../test/support/sandbox.js";
import type { Bench } from "../harness/bench.js";

export interface HyperQueue {
  /** Milliseconds from the first submit until every task has succeeded. */
  run(jobs: number, tasksEach: number): Promise<number>;
}

export const hyperQueuePython = (): Promise<string> => pythonWith({ packages: ["hyperqueue==0.27.0"] });

/** With its defaults: a file for each stream, and no journal. */
export async function startHyperQueue(bench: Bench, slots: number): Promise<HyperQueue> {
  const { dir, env } = bench.sandbox();
  const child = spawn(await hyperQueuePython(), [join(ROOT, "bench/peers/hyperqueue.py"), dir, `${slots}`], {
    cwd: dir,
    env: { ...env, ...PYTHON_ENV },
    stdio: ["pipe", "pipe", "ignore"],
  });
  bench.defer(() => child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async run(jobs, tasksEach) {
      child.stdin.write(`${jobs} ${tasksEach}\n`);
      const { value = "" } = await lines.next();
      if (!value.startsWith("took ")) throw new Error("HyperQueue did not finish its tasks");
      return Number(value.slice("took ".length));
    },
  };
}
