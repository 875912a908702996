import { setTimeout as sleep } from "node:timers/promises";
import { shellJob } from "../../test/support/muster.js";
import type { Row } from "../harness/bench.js";
import { cpuMs, timed, verify } from "../harness/figures.js";

const LISTED_JOBS = 20;

export const row: Row = {
  async run(bench) {
    const muster = await bench.muster();
    await muster.startAgent();
    await muster.jobs.submitJobs({
      jobs: Array(LISTED_JOBS).fill(shellJob("true", { spec: { cluster: "none" } })),
    });

    await bench.measure(
      "`muster jobs`, from start to exit",
      "ms",
      () =>
        timed(async () => verify("lines", (await muster.ok(["jobs"])).split("\n").length, LISTED_JOBS + 1)),
      { atMost: 150 },
    );

    const share = async (): Promise<number> => {
      const before = cpuMs(muster.server.pid);
      const ms = await timed(() => sleep(bench.size(2000, 30_000)));
      return ((cpuMs(muster.server.pid) - before) / ms) * 100;
    };
    // V8 compacts each heap once, some seconds after a burst of work.
    bench.record("A server with an agent, just after that", await share(), "% of a core");
    bench.record("The same server, idle", await share(), "% of a core", { atMost: 1 });
  },
};
