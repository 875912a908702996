import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import type { Muster } from "../../test/support/muster.js";
import { timed } from "../harness/figures.js";
import { Grpc } from "../harness/grpc.js";
import { SUBMIT, trueJob } from "./jobs.js";

const CALL_INTERVAL_MS = 20;

/** Submits and reads a job in turn, by the clock, so that a stall counts against every call that it delays. */
export async function callsDuring(
  muster: Muster,
  work: () => Promise<unknown>,
): Promise<{ ms: number[]; submits: number }> {
  const grpc = new Grpc(muster.url, muster.token);
  const [{ id: jobId }] = (await muster.jobs.listJobs({ pageSize: 1, allOwners: true })).jobs;
  const calls: Promise<number>[] = [];
  const call = (): Promise<unknown> =>
    calls.length % 2
      ? grpc.call(SUBMIT, { jobs: [trueJob()] })
      : grpc.call(JobService.method.getJob, { jobId });
  // A failed call counts as one that never ends.
  const start = (): void => void calls.push(timed(call).catch(() => Number.POSITIVE_INFINITY));
  start();
  const timer = setInterval(start, CALL_INTERVAL_MS);
  await work().finally(() => clearInterval(timer));
  const ms = await Promise.all(calls);
  grpc.close();
  return { ms, submits: Math.floor(calls.length / 2) };
}
