import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { person } from "../../test/support/people.js";
import type { Bench, Settings } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { encode, Grpc, pathOf } from "../harness/grpc.js";
import { drive, type Load } from "../harness/load.js";
import { hyperQueuePython, startHyperQueue } from "../peers/hyperqueue.js";
import { startNomad } from "../peers/nomad.js";
import { startSlurm } from "../peers/slurm.js";
import { SUBMIT, submission, trueJob } from "./jobs.js";
import { installPeers } from "./submits.js";

export const SLOTS = 40;

/** Runs that many `true` jobs, each submitted by itself, and gives the milliseconds until all have succeeded. */
export type Run = (load: Load) => Promise<number>;
/** The same for one array of that size. */
export type RunArray = (size: number) => Promise<number>;

type Sides = Record<string, () => Promise<number>>;

export async function installRunners(settings: Settings): Promise<void> {
  await installPeers(settings, "nomad");
  if (!settings.without.includes("hyperqueue")) await hyperQueuePython();
}

function arraySubmission(size: number, jobSet: string): Uint8Array {
  const job = trueJob("", jobSet);
  const member = (_: unknown, index: number) => ({
    ...job,
    spec: { ...job.spec, array: { id: jobSet, index } },
  });
  return encode(SUBMIT.input, { jobs: Array.from({ length: size }, member) as (typeof job)[] });
}

async function startMuster(bench: Bench): Promise<{ run: Run; runArray: RunArray }> {
  const muster = await bench.muster();
  await muster.startAgent({ args: ["--cpu", String(SLOTS)] });
  const grpc = new Grpc(muster.url, (await person(muster, "bench")).secret);
  bench.defer(() => grpc.close());
  let turns = 0;
  async function turn(jobs: number, load: Load, requestFor: (jobSet: string) => Uint8Array): Promise<number> {
    const jobSet = `turn-${++turns}`;
    const request = requestFor(jobSet);
    const ms = await timed(async () => {
      await drive(load, () => grpc.send(pathOf(SUBMIT), request));
      await grpc.call(JobService.method.watchJobs, { selector: { jobSet }, untilEnded: true });
    });
    const wanted = { jobSet, allOwners: true, states: [JobState.SUCCEEDED], pageSize: 1000 };
    let [succeeded, pageToken] = [0, ""];
    do {
      const page = await muster.jobs.listJobs({ ...wanted, pageToken });
      [succeeded, pageToken] = [succeeded + page.jobs.length, page.nextPageToken];
    } while (pageToken);
    verify("jobs that succeeded", succeeded, jobs);
    return ms;
  }
  return {
    run: (load) => turn(load.calls, load, (jobSet) => submission(1, "", jobSet)),
    runArray: (size) => turn(size, { calls: 1, callers: 1 }, (jobSet) => arraySubmission(size, jobSet)),
  };
}

function sidesOf<Runner>(runs: Record<string, Runner>, turn: (run: Runner) => Promise<number>): Sides {
  return Object.fromEntries(Object.entries(runs).map(([side, run]) => [side, () => turn(run)]));
}

/** Each system with one node of `SLOTS` slots, warmed up. `turn` says what one turn of it is. */
export async function runners(bench: Bench, turn: (run: Run) => Promise<number>): Promise<Sides> {
  const runs: Record<string, Run> = { muster: (await startMuster(bench)).run };
  if (bench.wants("hyperqueue")) {
    for (const [side, run] of Object.entries(await startHyperQueue(bench, SLOTS)))
      runs[side] = ({ calls }) => run(calls, 1);
  }
  if (bench.wants("slurm")) runs.slurm = (await startSlurm(bench, SLOTS)).run;
  if (bench.wants("nomad")) runs.nomad = (await startNomad(bench, SLOTS)).run;
  for (const run of Object.values(runs)) await run({ calls: bench.size(2, SLOTS), callers: 2 });
  return sidesOf(runs, turn);
}

/** As `runners`, for the systems that have arrays. */
export async function arrayRunners(bench: Bench, turn: (run: RunArray) => Promise<number>): Promise<Sides> {
  const runs: Record<string, RunArray> = { muster: (await startMuster(bench)).runArray };
  if (bench.wants("hyperqueue")) {
    for (const [side, run] of Object.entries(await startHyperQueue(bench, SLOTS)))
      runs[side] = (size) => run(1, size);
  }
  if (bench.wants("slurm")) runs.slurm = (await startSlurm(bench, SLOTS)).runArray;
  for (const run of Object.values(runs)) await run(bench.size(2, SLOTS));
  return sidesOf(runs, turn);
}
