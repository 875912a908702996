import { setTimeout as sleep } from "node:timers/promises";
import type { Row } from "../harness/bench.js";
import { median } from "../harness/figures.js";
import { installRunners, type Run, runners } from "../work/runs.js";

/** The peers work to clocks that tick about once a second. A job meets those at a random point, as a user's does. */
const MAX_PAUSE_MS = 1000;

export const row: Row = {
  install: installRunners,
  async run(bench) {
    async function turn(run: Run): Promise<number> {
      const times: number[] = [];
      while (times.length < bench.size(1, 3)) {
        await sleep(Math.random() * MAX_PAUSE_MS);
        times.push(await run({ calls: 1, callers: 1 }));
      }
      return median(times);
    }
    // HyperQueue's client polls once a second, and file times are too coarse for one task.
    const sides = Object.entries(await runners(bench, turn)).filter(
      ([side]) => !side.startsWith("hyperqueue"),
    );
    await bench.compare({
      title: "One `true` job from submit to finish",
      unit: "ms",
      sides: Object.fromEntries(sides),
      goals: { slurm: { atMost: 1 / 20 }, nomad: { atMost: 1 / 20 } },
    });
  },
};
