import type { Row } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { runToEnd } from "../work/fleet.js";
import { countJobs, createQueues, fill } from "../work/jobs.js";

export const row: Row = {
  async run(bench) {
    const jobs = bench.size(1000, 25_000);
    const muster = await bench.muster();
    await fill(muster, jobs, await createQueues(muster, 10));
    await runToEnd(muster, jobs, { nodes: 100, cpus: 16 });
    await muster.server.stop();

    await bench.measure(`\`muster replay\` of ${jobs} finished jobs`, "events a second", async () => {
      const replay = muster.spawn(["replay", ...muster.logArgs]);
      const ms = await timed(() => replay.exited);
      const events = /from ([\d,]+) events/.exec(replay.stderr)?.[1];
      if (!events) throw new Error(replay.stderr);
      return (Number(events.replaceAll(",", "")) / ms) * 1000;
    });
    await muster.start();
    const { queued, active } = await countJobs(muster);
    verify("unfinished jobs", queued + active, 0);
  },
};
