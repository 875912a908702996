import { fromBinary } from "@bufbuild/protobuf";
import { LogService, TailResponseSchema } from "../../gen/muster/v1/log_service_pb.js";
import { eventually, type Muster } from "../../test/support/muster.js";
import type { Bench, Row } from "../harness/bench.js";
import { cpuMs, verify } from "../harness/figures.js";
import { encode, envelope, Grpc, pathOf } from "../harness/grpc.js";
import { Fleet } from "../work/fleet.js";
import {
  connectAs,
  countJobs,
  createQueues,
  SUBMIT,
  sizedJob,
  submission,
  submitMany,
  UNREACHED_RATE_LIMIT,
} from "../work/jobs.js";

const FACTOR = 10;
const [OWNERS, SHAPES_EACH] = [20, 10];
const TAIL = LogService.method.tail;

/** Starts a server at some size, and gives a turn: its processor time, in µs, for each unit of work. */
type Side = (size: number) => Promise<() => Promise<number>>;

async function costOf(muster: Muster, units: number, work: () => Promise<void>): Promise<number> {
  const before = cpuMs(muster.server.pid);
  await work();
  // A query waits for the projector, whose work is part of the cost.
  await muster.jobs.listJobs({ pageSize: 1 });
  return ((cpuMs(muster.server.pid) - before) * 1000) / units;
}

/** One turn takes that many jobs from submit to their end, on nodes that stay. */
async function lifecycles(bench: Bench, jobs: number, nodes: number): Promise<() => Promise<number>> {
  const muster = await bench.muster({ args: UNREACHED_RATE_LIMIT });
  const queues = await createQueues(muster, FACTOR);
  const jobOf = (owner: number, index: number) =>
    sizedJob(queues[owner % FACTOR] ?? "", 32 + 100 * (index % SHAPES_EACH), 3600 * (1 + (index % 2)));
  const owners = await Promise.all(Array.from({ length: OWNERS }, (_, owner) => connectAs(muster, owner)));
  for (const grpc of owners) bench.defer(() => grpc.close());
  const fill = (): Promise<unknown> =>
    Promise.all(owners.map((grpc, owner) => submitMany(grpc, jobs / OWNERS, (index) => jobOf(owner, index))));
  const fleet = new Fleet(muster, { nodes, cpus: 1, finishes: true });
  bench.defer(() => fleet.close());
  await fleet.until("welcomed", fleet.agents);
  return async () => {
    const target = fleet.finished + jobs;
    const cost = await costOf(muster, jobs, () => fill().then(() => fleet.until("finished", target)));
    const { queued, active } = await countJobs(muster);
    verify("unfinished jobs", queued + active, 0);
    return cost;
  };
}

/** One turn submits jobs one at a time, and each watcher must be sent each. */
async function deliveries(bench: Bench, watchers: number): Promise<() => Promise<number>> {
  const jobs = bench.size(10, 100);
  const muster = await bench.muster();
  const grpc = new Grpc(muster.url, muster.token);
  bench.defer(() => grpc.close());
  const submit = (): Promise<Buffer> => grpc.send(pathOf(SUBMIT), submission(1, "", "watched"));
  await submit();
  let [opened, delivered] = [0, 0];
  for (let watcher = 0; watcher < watchers; watcher++) {
    const { raw, ended } = grpc.stream(pathOf(TAIL), (bytes) => {
      const { length } = fromBinary(TailResponseSchema, bytes).entries;
      if (length === 0) opened++;
      delivered += length;
    });
    ended.catch(() => {});
    raw.end(envelope(encode(TAIL.input, { jobs: { jobSet: "watched" }, follow: true, fromEnd: true })));
  }
  await eventually(() => opened >= watchers);
  return () =>
    costOf(muster, jobs * watchers, async () => {
      const target = delivered + jobs * watchers;
      for (let job = 0; job < jobs; job++) await submit();
      await eventually(() => delivered === target);
    });
}

async function compareSizes(
  bench: Bench,
  what: string,
  unit: string,
  small: number,
  side: Side,
): Promise<void> {
  const [many, few] = [await side(small * FACTOR), await side(small)];
  // Each is warmed by as much work, or the small one would pay for the compiler and flatter the large.
  await many();
  for (let turn = 0; turn < bench.size(1, FACTOR); turn++) await few();
  const fewer = `${small} ${what}`;
  await bench.compare({
    title: `Processor time with ${small * FACTOR} ${what}`,
    unit: `µs ${unit}`,
    sides: { [`${small * FACTOR} ${what}`]: many, [fewer]: few },
    goals: { [fewer]: { atMost: 1.5 } },
  });
}

export const row: Row = {
  async run(bench) {
    await compareSizes(bench, "jobs", "a job", bench.size(500, 1500), (jobs) => lifecycles(bench, jobs, 200));
    await compareSizes(bench, "nodes", "a job", bench.size(20, 500), (nodes) =>
      lifecycles(bench, bench.size(500, 3000), nodes),
    );
    await compareSizes(bench, "watchers", "a delivery", bench.size(5, 40), (watchers) =>
      deliveries(bench, watchers),
    );
  },
};
