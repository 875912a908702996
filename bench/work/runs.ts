import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { person } from "../../test/support/people.js";
import type { Bench } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { Grpc, pathOf } from "../harness/grpc.js";
import { drive, type Load } from "../harness/load.js";
import { startNomad } from "../peers/nomad.js";
import { startSlurm } from "../peers/slurm.js";
import { SUBMIT, submission } from "./jobs.js";

export const SLOTS = 40;

/** Runs that many `true` jobs, each submitted by itself, and gives the milliseconds until all have succeeded. */
export type Run = (load: Load) => Promise<number>;

async function musterRuns(bench: Bench): Promise<Run> {
  const muster = await bench.muster();
  await muster.startAgent({ args: ["--cpu", String(SLOTS)] });
  const grpc = new Grpc(muster.url, (await person(muster, "bench")).secret);
  bench.defer(() => grpc.close());
  let turns = 0;
  return async (load) => {
    const jobSet = `turn-${++turns}`;
    const request = submission(1, "", jobSet);
    const ms = await timed(async () => {
      await drive(load, () => grpc.send(pathOf(SUBMIT), request));
      await grpc.call(JobService.method.watchJobs, { selector: { jobSet }, untilEnded: true });
    });
    const wanted = { jobSet, allOwners: true, states: [JobState.SUCCEEDED], pageSize: 1000 };
    verify("jobs that succeeded", (await muster.jobs.listJobs(wanted)).jobs.length, load.calls);
    return ms;
  };
}

/** Each system with one node of `SLOTS` slots, warmed up. `turn` says what one turn of it is. */
export async function runners(
  bench: Bench,
  turn: (run: Run) => Promise<number>,
): Promise<Record<string, () => Promise<number>>> {
  const runs: Record<string, Run> = { muster: await musterRuns(bench) };
  if (bench.wants("slurm")) runs.slurm = (await startSlurm(bench, SLOTS)).run;
  if (bench.wants("nomad")) runs.nomad = (await startNomad(bench, SLOTS)).run;
  for (const run of Object.values(runs)) await run({ calls: bench.size(2, SLOTS), callers: 2 });
  return Object.fromEntries(Object.entries(runs).map(([side, run]) => [side, () => turn(run)]));
}
