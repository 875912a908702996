import { freePort } from "../../test/support/muster.js";
import type { Bench, Row } from "../harness/bench.js";
import { Grpc } from "../harness/grpc.js";
import { trueJob } from "../work/jobs.js";
import { fullCluster } from "../work/stalls/cell.js";
import { largeGraphs } from "../work/stalls/graphs.js";
import { otherDoors, waitingJobs } from "../work/stalls/jobs.js";
import { Probe, type Scenario } from "../work/stalls/probe.js";

const SCENARIOS = [waitingJobs, otherDoors, fullCluster, largeGraphs];

async function runOnce(bench: Bench, scenario: Scenario): Promise<void> {
  const share = bench.size(0.1, 1);
  const tfData = `127.0.0.1:${await freePort()}`;
  const muster = await bench.muster({ args: ["--tf-data", tfData] });
  const grpc = new Grpc(muster.url, muster.token);
  bench.defer(() => grpc.close());
  // The other caller's jobs are to take no node.
  await muster.queues.cordonQueue({ name: "default", cordoned: true });
  await muster.jobs.submitJobs({ jobs: [trueJob()] });
  async function costsAt(part: number, tag: string): Promise<Probe["costs"]> {
    const probe = new Probe(muster, grpc, `http://${tfData}`);
    await scenario(probe, part, tag);
    return probe.costs;
  }
  // A tenth of the jobs would not be staged, so only the large size would pay for compiling that code.
  await costsAt(scenario === waitingJobs ? bench.size(0.01, 0.375) : share / 10, "warm");
  const small = await costsAt(share / 10, "small");
  for (const [title, cost] of await costsAt(share, "large")) {
    bench.record(`${title}: the longest wait of another call`, cost.waitMs, "ms", { atMost: 250 });
    const ratio = cost.cpuMs / (small.get(title)?.cpuMs ?? 0);
    bench.record(`${title}: its cost at ten times the size`, ratio, "times", { atMost: 15 });
  }
  await muster.server.stop();
}

export const row: Row = {
  async run(bench) {
    for (const scenario of SCENARIOS) await runOnce(bench, scenario);
  },
};
