import { once } from "node:events";
import { MessageChannel, Worker } from "node:worker_threads";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import type { Muster } from "../../test/support/muster.js";
import { encode, pathOf } from "../harness/grpc.js";
import type { Errand } from "./bystander-worker.js";
import { SUBMIT, trueJob } from "./jobs.js";

const { getJob } = JobService.method;

/** In this thread, the calls would also wait for the benchmark's own client and simulated nodes. */
const worker = new Worker(new URL("../run.mjs", import.meta.url), {
  workerData: new URL("./bystander-worker.ts", import.meta.url).href,
});
worker.unref();

/** Submits and reads a job in turn, by the clock, so that a stall counts against every call that it delays. */
export async function callsDuring(
  muster: Muster,
  work: () => Promise<unknown>,
): Promise<{ ms: number[]; submits: number }> {
  const [{ id: jobId }] = (await muster.jobs.listJobs({ pageSize: 1, allOwners: true })).jobs;
  const calls = [
    { path: pathOf(getJob), request: encode(getJob.input, { jobId }) },
    { path: pathOf(SUBMIT), request: encode(SUBMIT.input, { jobs: [trueJob()] }) },
  ];
  const { port1: own, port2: port } = new MessageChannel();
  worker.postMessage({ url: muster.url, token: muster.token, calls, port } satisfies Errand, [port]);
  await once(own, "message");
  await work().finally(() => own.postMessage("stop"));
  const [ms] = (await once(own, "message")) as [number[]];
  own.close();
  return { ms, submits: Math.floor(ms.length / 2) };
}
