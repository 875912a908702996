import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PYTHON_ENV, pythonWith } from "../../test/support/python.js";
import { ROOT } from "../../test/support/sandbox.js";
import type { Bench } from "../harness/bench.js";

/** Runs the tasks, all of which must succeed, and gives the milliseconds from the first submit. */
type Timing = (jobs: number, tasksEach: number) => Promise<number>;

/** Its client asks only once a second, so the start of its last task is timed too. */
export type HyperQueue = Record<"hyperqueue" | "hyperqueue's last start", Timing>;

export const hyperQueuePython = (): Promise<string> => pythonWith({ packages: ["hyperqueue==0.27.0"] });

/** With its defaults: a file for each stream, and no journal. */
export async function startHyperQueue(bench: Bench, slots: number): Promise<HyperQueue> {
  const { dir, env } = bench.sandbox();
  const child = spawn(await hyperQueuePython(), [join(ROOT, "bench/peers/hq.py"), dir, `${slots}`], {
    cwd: dir,
    env: { ...env, ...PYTHON_ENV },
    stdio: ["pipe", "pipe", "ignore"],
  });
  bench.defer(() => child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const timing =
    (column: number): Timing =>
    async (jobs, tasksEach) => {
      child.stdin.write(`${jobs} ${tasksEach}\n`);
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        if (line.value.startsWith("took ")) return Number(line.value.split(" ")[column]);
      }
      throw new Error("HyperQueue did not finish its tasks");
    };
  return { hyperqueue: timing(1), "hyperqueue's last start": timing(2) };
}
