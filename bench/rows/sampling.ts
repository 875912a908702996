import { setTimeout as sleep } from "node:timers/promises";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../gen/muster/v1/usage_service_pb.js";
import { standInNvidia } from "../../test/support/gpus.js";
import { eventually, shellJob } from "../../test/support/muster.js";
import type { Row } from "../harness/bench.js";
import { cpuMs, timed } from "../harness/figures.js";

const JOBS = 100;
const GPUS = 8;

export const row: Row = {
  async run(bench) {
    const muster = await bench.muster();
    standInNvidia(muster.path("bin"), Array(GPUS).fill({ load: 90, usedMib: 40_000 }));
    const agent = await muster.startAgent({ env: { PATH: `${muster.path("bin")}:${process.env.PATH}` } });
    const containers = [{ name: "main", command: ["sleep", "3600"] }];
    const jobs = Array.from({ length: JOBS }, (_, index) => {
      const requests = {
        cpu: "50m",
        memory: `${32 + (index % 32)}Mi`,
        "nvidia.com/gpu": index < GPUS ? "1" : "0",
      };
      return shellJob("", { spec: { pods: [{ containers, requests }] } });
    });
    const jobIds = (await muster.jobs.submitJobs({ jobs })).jobs.map(({ jobId }) => jobId);
    for (const id of jobIds) await muster.untilState(id, JobState.RUNNING);
    const sampled = async (): Promise<number> =>
      (await muster.client(UsageService).top({})).pods.filter(({ use }) => use).length;
    await eventually(async () => (await sampled()) === JOBS);
    const position = async (): Promise<number> => {
      const response = await fetch(`${muster.url}/metrics`, {
        headers: { authorization: `Bearer ${muster.token}` },
      });
      return Number(/^muster_log_position (\d+)/m.exec(await response.text())?.[1]);
    };

    const [first, before] = [await position(), cpuMs(agent.pid)];
    const ms = await timed(() => sleep(bench.size(10_000, 60_000)));
    const share = ((cpuMs(agent.pid) - before) / ms) * 100;
    bench.record(`The agent, sampling ${JOBS} running jobs`, share, "% of a core", { atMost: 2 });
    bench.record("What the log grows by meanwhile", (await position()) - first, "events", { atMost: 0 });

    await muster.jobs.cancelJobs({ selector: { jobIds } });
    for (const id of jobIds) await muster.untilEnded(id);
  },
};
