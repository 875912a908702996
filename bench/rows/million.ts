import { setTimeout as sleep } from "node:timers/promises";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Muster } from "../../test/support/muster.js";
import type { Bench, Row } from "../harness/bench.js";
import { percentile, residentMB, timed, verify } from "../harness/figures.js";
import { callsDuring } from "../work/bystander.js";
import { Fleet, runToEnd } from "../work/fleet.js";
import { countJobs, createQueues, fillAsOwners, sizedJob, UNREACHED_RATE_LIMIT } from "../work/jobs.js";

const CPUS_PER_NODE = 16;
const HEAP_PROBE = ["--expose-gc", "--import", new URL("../harness/heap-probe.mjs", import.meta.url).href];

/** Fills every slot. Gives the number of jobs that were submitted meanwhile. */
async function place(bench: Bench, muster: Muster, jobs: number, nodes: number): Promise<number> {
  const slots = nodes * CPUS_PER_NODE;
  const fleet = new Fleet(muster, { nodes, cpus: CPUS_PER_NODE, finishes: false });
  bench.defer(() => fleet.close());
  const placing = timed(() => fleet.until("assigned", slots));
  const { ms, submits } = await callsDuring(muster, () => placing);
  const { queued, active } = await countJobs(muster);
  verify("placed jobs", active, slots);
  verify("jobs", queued + active, jobs + submits);
  bench.record(`Placements on ${nodes} nodes`, (slots / (await placing)) * 1000, "a second", {
    atLeast: 5000,
  });
  bench.record("Calls meanwhile, at p99", percentile(ms, 0.99), "ms", { atMost: 100 });
  bench.record("Resident memory, at its peak", residentMB(muster.server.pid, "VmHWM"), "MB", {
    atMost: 1000,
  });
  fleet.close();
  return submits;
}

async function restart(bench: Bench, muster: Muster, signal: "SIGKILL" | "SIGTERM"): Promise<void> {
  await muster.server.stop(signal);
  const ms = await timed(() => muster.start().then(() => muster.jobs.listJobs({ pageSize: 1 })));
  bench.record(`Ready after ${signal}`, ms / 1000, "s", { atMost: 10 });
}

async function liveHeapMB({ server }: Muster): Promise<number> {
  await sleep(1000);
  server.signal("SIGUSR2");
  return Number(await server.until(() => /live heap: (\d+) /.exec(server.stdout)?.[1])) / 1e6;
}

export const row: Row = {
  async run(bench) {
    const [jobs, queues, nodes, owners] = bench.size([4000, 8, 100, 40], [1_000_000, 100, 5000, 1000]);
    const muster = await bench.muster({ args: UNREACHED_RATE_LIMIT }, ...HEAP_PROBE);
    const names = await createQueues(muster, queues);
    // Each owner has twenty shapes. A node has room for the memory of any sixteen.
    const jobOf = (owner: number, index: number) =>
      sizedJob(
        names[owner % queues] ?? "",
        32 + ((owner + 700 * (index % 5)) % 4000),
        3600 * 4 ** (index % 4),
      );
    const fillMs = await timed(() => fillAsOwners(muster, owners, jobs, jobOf));
    bench.record(
      `Queueing ${jobs} jobs of ${owners} owners in ${queues} queues`,
      (jobs / fillMs) * 1000,
      "a second",
    );
    const all = jobs + (await place(bench, muster, jobs, nodes));
    await restart(bench, muster, "SIGKILL");
    await restart(bench, muster, "SIGTERM");

    const runMs = await timed(() => runToEnd(muster, all, { nodes, cpus: CPUS_PER_NODE }));
    const { queued, active } = await countJobs(muster);
    const failures = await muster.jobs.listJobs({ states: [JobState.FAILED, JobState.CANCELLED] });
    verify("jobs that did not succeed", queued + active + failures.jobs.length, 0);
    bench.record("Running them all to the end", (all / runMs) * 1000, "a second");
    bench.record("The heap after that", await liveHeapMB(muster), "MB", { atMost: 300 });
  },
};
