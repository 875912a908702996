import type { Row } from "../harness/bench.js";
import { arrayRunners, installRunners, SLOTS } from "../work/runs.js";

export const row: Row = {
  install: (settings) => installRunners({ ...settings, without: [...settings.without, "nomad"] }),
  async run(bench) {
    const size = bench.size(8, 2000);
    await bench.compare({
      title: `An array of ${size} \`true\` jobs from submit to finish, ${SLOTS} slots`,
      unit: "a second",
      sides: await arrayRunners(bench, async (run) => (size / (await run(size))) * 1000),
      goals: { hyperqueue: { atLeast: 1 }, slurm: { atLeast: 5 } },
    });
  },
};
