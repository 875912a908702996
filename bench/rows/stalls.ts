import { setTimeout as sleep } from "node:timers/promises";
import type { DescMethod, MessageInitShape } from "@bufbuild/protobuf";
import { JobService, type NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Muster } from "../../test/support/muster.js";
import type { Row } from "../harness/bench.js";
import { cpuMs, untilQuiet, verify } from "../harness/figures.js";
import { encode, Grpc, pathOf } from "../harness/grpc.js";
import { callsDuring } from "../work/bystander.js";
import { countJobs, SUBMIT, trueJob } from "../work/jobs.js";

type NewJob = MessageInitShape<typeof NewJobSchema>;

/** A gang may have 4,096 pods where a request may have 10,000 jobs. */
const GANG_SHARE = 0.4;
const POLL_MS = 50;
const { cancelJobs, reprioritizeJobs, retryJobs } = JobService.method;

interface Cost {
  readonly waitMs: number;
  readonly cpuMs: number;
}

/** Runs each command on `size` jobs, in sets of its own. */
async function costsAt(muster: Muster, grpc: Grpc, size: number, tag: string): Promise<Map<string, Cost>> {
  const costs = new Map<string, Cost>();
  const gangSize = Math.floor(size * GANG_SHARE);
  const set = (name: string) => ({ jobSet: `${name}-${tag}` });
  const after = (name: string, outcome = 0) => ({
    on: { case: "jobSet", value: { name: set(name).jobSet } } as const,
    outcome,
  });
  const job = (name: string, spec = {}): NewJob => ({
    ...set(name),
    spec: { ...trueJob().spec, cluster: "nowhere", ...spec },
  });
  const array = (name: string, spec = {}): NewJob[] =>
    Array.from({ length: size }, (_, index) => {
      const member = { array: { id: name, index, maxRunning: 20 } };
      const own =
        index === 0 ? job(name, { ...spec, ...member }) : { ...set(name), likePrevious: true, spec: member };
      return { ...own, clientId: `${name}-${tag}-${index}` };
    });
  const hasWaiting = async (name: string): Promise<boolean> =>
    (await muster.jobs.listJobs({ ...set(name), states: [JobState.QUEUED], pageSize: 1 })).jobs.length > 0;
  async function untilEnded(name: string): Promise<void> {
    while (await hasWaiting(name)) await sleep(POLL_MS);
  }

  /** Encoding and decoding are kept out of the measured time, since they would hold up the other calls here. */
  async function command<Method extends DescMethod>(
    title: string,
    method: Method,
    request: MessageInitShape<Method["input"]>,
    followUp?: () => Promise<unknown>,
  ): Promise<void> {
    const bytes = encode(method.input, request);
    const { pid } = muster.server;
    await untilQuiet(pid);
    const before = cpuMs(pid);
    const { ms } = await callsDuring(muster, () =>
      grpc
        .send(pathOf(method), bytes)
        .then(followUp)
        .then(() => countJobs(muster)),
    );
    costs.set(title, { waitMs: Math.max(...ms), cpuMs: cpuMs(pid) - before });
  }

  await command("Submitting an array", SUBMIT, { jobs: array("first") });
  await command("Submitting it again", SUBMIT, { jobs: array("first") });
  await command("Reprioritizing it", reprioritizeJobs, { selector: set("first"), priority: 1 });
  await command("Submitting an array after it", SUBMIT, {
    jobs: array("second", { after: [after("first")] }),
  });
  await command("Cancelling both", cancelJobs, { selector: set("first") }, () => untilEnded("second"));
  await command(
    "Submitting an array after the cancelled one",
    SUBMIT,
    { jobs: array("third", { after: [after("first")] }) },
    () => untilEnded("third"),
  );
  await command("Retrying the array", retryJobs, { selector: set("first") });
  verify("arrays that wait again", Number(await hasWaiting("first")), 1);
  const five = [after("first"), after("first", 1), after("first", 2), after("second", 1), after("third", 2)];
  await command("Submitting an array with five dependencies", SUBMIT, {
    jobs: array("fourth", { after: five }),
  });

  await muster.jobs.submitJobs({ jobs: [job("chain")] });
  await command("Submitting a chain, each job after all before it", SUBMIT, {
    jobs: Array(size).fill(job("chain", { after: [after("chain")] })),
  });
  await command("Cancelling the chain", cancelJobs, { selector: set("chain") }, () => untilEnded("chain"));
  const member = job("members", { gang: { id: `gang-${tag}`, size: gangSize } });
  await command("Submitting a gang of jobs", SUBMIT, { jobs: Array(gangSize).fill(member) });
  await command("Cancelling the gang", cancelJobs, { selector: set("members") }, () => untilEnded("members"));
  return costs;
}

export const row: Row = {
  async run(bench) {
    const size = bench.size(1000, 10_000);
    const muster = await bench.muster();
    const grpc = new Grpc(muster.url, muster.token);
    bench.defer(() => grpc.close());
    await muster.jobs.submitJobs({ jobs: [trueJob()] });
    await costsAt(muster, grpc, size / 10, "warm");
    const small = await costsAt(muster, grpc, size / 10, "small");
    for (const [title, cost] of await costsAt(muster, grpc, size, "large")) {
      bench.record(`${title}: the longest wait of another call`, cost.waitMs, "ms", { atMost: 250 });
      const ratio = cost.cpuMs / Math.max(small.get(title)?.cpuMs ?? 0, 1);
      bench.record(`${title}: its cost at ten times the size`, ratio, "times", { atMost: 15 });
    }
  },
};
