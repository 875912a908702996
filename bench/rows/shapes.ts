import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import type { Bench, Row } from "../harness/bench.js";
import { cpuMs, percentile, untilQuiet, verify } from "../harness/figures.js";
import { Grpc } from "../harness/grpc.js";
import { callsDuring } from "../work/bystander.js";
import { Fleet } from "../work/fleet.js";
import { countJobs, fillAsOwners, SUBMIT, sizedJob, UNREACHED_RATE_LIMIT } from "../work/jobs.js";

const CPUS_PER_NODE = 4;
const RACKS = 100;

/** A full cell with a long queue. Each turn gives the server's processor time for one change. */
async function fullCell(bench: Bench, isMixed: boolean) {
  const [nodes, waiting, changes] = bench.size([100, 1000, 50], [2000, 20_000, 200]);
  const muster = await bench.muster({ args: UNREACHED_RATE_LIMIT });
  const fleet = new Fleet(muster, { nodes, cpus: CPUS_PER_NODE, finishes: false, racks: RACKS });
  const grpc = new Grpc(muster.url, muster.token);
  bench.defer(() => [fleet.close(), grpc.close()]);
  let shapes = 0;
  // No two have the same memory. A third name a rack, and a node has room for the memory of any four.
  const nextJob = () =>
    isMixed
      ? sizedJob(
          "",
          1024 + (++shapes % 15_000),
          3600 + 60 * (shapes % 997),
          shapes % 3 ? {} : { rack: `${shapes % RACKS}` },
        )
      : sizedJob("", 1024, 3600);
  const slots = nodes * CPUS_PER_NODE;
  await fillAsOwners(muster, 1, slots, () => sizedJob("", 1024, 86_400));
  await fleet.until("assigned", slots);
  await fillAsOwners(muster, isMixed ? waiting / 100 : 1, waiting, nextJob);
  verify("waiting jobs", (await countJobs(muster)).queued, waiting);

  const turnOf = (change: () => Promise<unknown>) => async (): Promise<number> => {
    await untilQuiet(muster.server.pid);
    const before = cpuMs(muster.server.pid);
    for (let count = 0; count < changes; count++) await change();
    verify("running jobs", (await countJobs(muster)).active, slots);
    return (cpuMs(muster.server.pid) - before) / changes;
  };
  const end = turnOf(() => fleet.replaceOne());
  const submit = turnOf(() => grpc.call(SUBMIT, { jobs: [nextJob()] }));
  await end();
  await submit();
  return { muster, grpc, end, submit };
}

export const row: Row = {
  async run(bench) {
    const [mixed, alike] = [await fullCell(bench, true), await fullCell(bench, false)];
    for (const [change, title] of [
      ["end", "A job's end and the next start"],
      ["submit", "A submit"],
    ] as const) {
      await bench.compare({
        title: `${title}, in a full cell`,
        unit: "ms of processor time",
        sides: { "distinct shapes": mixed[change], "one shape": alike[change] },
        goals: { "one shape": { atMost: 2 } },
      });
    }
    const { muster, grpc } = mixed;
    const [{ id: jobId }] = (await muster.jobs.listJobs({ pageSize: 1 })).jobs;
    const { ms } = await callsDuring(muster, async () => {
      await mixed.end();
      await grpc.call(JobService.method.explainJob, { jobId });
      await grpc.call(JobService.method.planJobs, { jobs: [sizedJob("", 1024, 60)] });
      await muster.nodes.listNodes({});
      await mixed.submit();
    });
    bench.record("Other calls meanwhile, at p99", percentile(ms, 0.99), "ms", { atMost: 100 });
  },
};
