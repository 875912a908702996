import type { Row } from "../harness/bench.js";
import { installRunners, runners, SLOTS } from "../work/runs.js";

export const row: Row = {
  install: installRunners,
  async run(bench) {
    const load = { calls: bench.size(8, 200), callers: 8 };
    await bench.compare({
      title: `${load.calls} \`true\` jobs from submit to finish, ${SLOTS} slots`,
      unit: "a second",
      sides: await runners(bench, async (run) => (load.calls / (await run(load))) * 1000),
      goals: { hyperqueue: { atLeast: 1 }, slurm: { atLeast: 5 }, nomad: { atLeast: 5 } },
    });
  },
};
