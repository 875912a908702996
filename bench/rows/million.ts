import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { eventually, type Muster } from "../../test/support/muster.js";
import type { Bench, Row } from "../harness/bench.js";
import { percentile, residentMB, timed, verify } from "../harness/figures.js";
import { callsDuring } from "../work/bystander.js";
import { Fleet } from "../work/fleet.js";
import {
  countJobs,
  createQueues,
  fillAsOwners,
  setQueues,
  sizedJob,
  trueJob,
  UNREACHED_RATE_LIMIT,
} from "../work/jobs.js";

const CPUS_PER_NODE = 16;
const PART_THAT_RUNS = 0.2;
const DRAIN_MS = 120_000;
const SAMPLE_MS = 50;
const HEAP_PROBE = ["--expose-gc", "--import", new URL("../harness/heap-probe.mjs", import.meta.url).href];

/** Gives a function that tells the highest peak so far among the processes that have taken snapshots. */
function watchSnapshots(bench: Bench, muster: Muster): () => number {
  let peakMB = 0;
  const timer = setInterval(() => {
    const { pid } = muster.server;
    try {
      const child = Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
      // Until it has started, it shows the server's memory.
      if (readFileSync(`/proc/${child}/cmdline`).includes("take.js"))
        peakMB = Math.max(peakMB, residentMB(child, "VmHWM") || 0);
    } catch {
      // None runs.
    }
  }, SAMPLE_MS);
  bench.defer(() => clearInterval(timer));
  return () => peakMB;
}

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
  fleet.close();
  return submits;
}

/** Until a write is acknowledged and a read shows it. */
async function restart(bench: Bench, muster: Muster, after: string, args: string[] = []): Promise<void> {
  const ms = await timed(async () => {
    await muster.start([...UNREACHED_RATE_LIMIT, ...args]);
    await muster.jobs.submitJobs({ jobs: [trueJob()] });
    await muster.jobs.listJobs({ pageSize: 1 });
  });
  bench.record(`Ready after ${after}`, ms / 1000, "s", { atMost: 10 });
}

/** Gives the number of jobs that were submitted meanwhile. */
async function crashAndStop(bench: Bench, muster: Muster, snapshotsMB: () => number): Promise<number> {
  let serverMB = residentMB(muster.server.pid, "VmHWM");
  await muster.server.kill();
  // The next snapshot falls due at once, and has all the jobs and runs.
  await restart(bench, muster, "SIGKILL", ["--snapshot-every", "1"]);
  const { ms, submits } = await callsDuring(muster, async () => {
    while (!/took a snapshot|could not take/.test(muster.server.stderr)) await sleep(SAMPLE_MS);
  });
  bench.record("Calls while a snapshot is taken, at p99", percentile(ms, 0.99), "ms", { atMost: 100 });
  serverMB = Math.max(serverMB, residentMB(muster.server.pid, "VmHWM"));
  bench.record("The server's resident memory, at its peak", serverMB, "MB");
  bench.record("The peak of the process that takes snapshots", snapshotsMB(), "MB");
  bench.record("The two peaks together", serverMB + snapshotsMB(), "MB", { atMost: 1200 });
  await muster.server.stop();
  await restart(bench, muster, "SIGTERM, with that snapshot");
  verify("snapshots restored", muster.server.stderr.split("restored the snapshot").length - 1, 1);
  return submits + 2;
}

/** To run them all would take several minutes more, and grows easier as the queue shrinks. */
async function runAndCancel(
  bench: Bench,
  muster: Muster,
  jobs: number,
  queues: readonly string[],
  nodes: number,
): Promise<void> {
  const fleet = new Fleet(muster, { nodes, cpus: CPUS_PER_NODE, finishes: true });
  bench.defer(() => fleet.close());
  const runMs = await timed(() => fleet.until("finished", jobs * PART_THAT_RUNS));
  bench.record(`Running ${fleet.finished} of them to their end`, (fleet.finished / runMs) * 1000, "a second");
  await setQueues(muster, queues, { cordoned: true });
  await eventually(async () => (await countJobs(muster)).active === 0, DRAIN_MS);
  const { queued } = await countJobs(muster);
  await fleet.until("finished", jobs - queued);
  fleet.close();
  const cancelMs = await timed(async () => {
    for (const queue of queues) await muster.jobs.cancelJobs({ selector: { queue }, everyJob: true });
    const left = await countJobs(muster);
    verify("unfinished jobs", left.queued + left.active, 0);
  });
  const failures = await muster.jobs.listJobs({ states: [JobState.FAILED], allOwners: true });
  verify("failed jobs", failures.jobs.length, 0);
  bench.record(`Cancelling the other ${queued}`, (queued / cancelMs) * 1000, "a second");
}

async function liveHeapMB({ server }: Muster): Promise<number> {
  await sleep(1000);
  server.signal("SIGUSR2");
  return Number(await server.until(() => /live heap: (\d+) /.exec(server.stdout)?.[1])) / 1e6;
}

export const row: Row = {
  async run(bench) {
    const [jobs, queues, nodes, owners] = bench.size([8000, 8, 100, 40], [1_000_000, 100, 5000, 1000]);
    const muster = await bench.muster({ args: UNREACHED_RATE_LIMIT }, ...HEAP_PROBE);
    const snapshotsMB = watchSnapshots(bench, muster);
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
    const placed = jobs + (await place(bench, muster, jobs, nodes));
    const all = placed + (await crashAndStop(bench, muster, snapshotsMB));

    await runAndCancel(bench, muster, all, names, nodes);
    bench.record("The heap after that", await liveHeapMB(muster), "MB", { atMost: 300 });
  },
};
