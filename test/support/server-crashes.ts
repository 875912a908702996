import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { eventually, type Muster } from "./muster.js";
import { listAllJobs, SubmitStream } from "./submit-stream.js";

/** Starts a job that notes each time it runs, and ends when `release` is called. */
async function startHeldJob(muster: Muster, name: string) {
  const [runs, go] = [muster.path(`${name}.runs`), muster.path(`${name}.go`)];
  const id = await muster.submit(`echo ran >> ${runs}; until [ -e ${go} ]; do sleep 0.2; done`);
  await muster.untilState(id, JobState.RUNNING);
  return { id, runs, release: () => muster.write(`${name}.go`, "") };
}

/** Kills the server in a stream of submits while jobs run, and checks that nothing is lost or done twice. */
export async function expectToSurviveCrashes(muster: Muster, crashes: number) {
  await muster.startAgent();
  const held = [await startHeldJob(muster, "throughout")];
  const stream = new SubmitStream(muster, "stream");
  try {
    for (let crash = 0; crash < crashes; crash++) {
      const job = await startHeldJob(muster, `crash-${crash}`);
      held.push(job);
      const wanted = stream.acknowledged.size + 20 + crash;
      await eventually(() => stream.acknowledged.size >= wanted);
      await muster.server.kill();
      job.release();
      await muster.start();
    }
  } finally {
    await stream.stop();
  }

  const stored = await listAllJobs(muster, "stream");
  expect(stored).toHaveLength(stream.acknowledged.size);
  expect(new Map(stored.map(({ clientId, id }) => [clientId, id]))).toEqual(stream.acknowledged);
  held[0].release();
  for (const { id, runs } of held) {
    expect((await muster.untilState(id, JobState.SUCCEEDED)).runs).toHaveLength(1);
    expect(readFileSync(runs, "utf8")).toBe("ran\n");
  }
  return stored.length;
}
