import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { Trouble } from "../../../gen/muster/v1/coordination_pb.js";
import { CoordinatorService } from "../../../gen/muster/v1/coordinator_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { jaxPython, runJax, startTraining, untilWaiting } from "../../support/jax.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();
const lastLosses: string[] = [];
let python: string;

beforeAll(async () => {
  python = await jaxPython();
  await Promise.all(["a", "b", "c"].map((node) => muster.startAgent({ node })));
});

async function finished(jobId: string) {
  const job = await muster.untilState(jobId, JobState.SUCCEEDED);
  const output = await muster.ok(["logs", jobId]);
  lastLosses.push(/step 200: loss (\S+)/.exec(output)?.[1] as string);
  return { job, output };
}

test("a gang with a killed rank restarts from its checkpoint, and explain names the rank", async () => {
  const { jobId, release } = await startTraining(muster, python, "killed", "--spread", "--retries", "1");
  await untilWaiting(muster.client(CoordinatorService), jobId, "checkpoint", 2);
  expect(await muster.ok(["explain", jobId])).toContain('ranks 1, 2 wait at barrier "checkpoint" for rank 0');
  const pid = await eventually(
    async () => /rank 1 of 3 \(pid (\d+)\)/.exec(await muster.ok(["logs", jobId]))?.[1],
  );
  process.kill(Number(pid), "SIGKILL");
  await eventually(async () => (await muster.jobs.getJob({ jobId })).runs.length === 2);
  release();

  const { job, output } = await finished(jobId);
  expect(output).toMatch(/rank 1 of 3 \(pid \d+\) starts after step 50/);
  expect(await muster.ok(["explain", jobId])).toMatch(
    /Run 1, coordinator \w+: first failure: rank 1 was killed/,
  );
  const first = await muster.client(CoordinatorService).getCoordinator({ id: job.runs[0]?.id });
  expect(first.tasks.map(({ trouble }) => trouble)).toEqual([
    Trouble.UNSPECIFIED,
    Trouble.KILLED,
    Trouble.UNSPECIFIED,
  ]);
});

test("a gang that waits in a barrier outlives kill -9 of the server", async () => {
  const { jobId, release } = await startTraining(muster, python, "outage", "--spread");
  await untilWaiting(muster.client(CoordinatorService), jobId, "checkpoint", 2);
  await muster.server.kill();
  // Rank 0 arrives while there is no server.
  release();
  await sleep(1000);
  await muster.start();

  const { job } = await finished(jobId);
  expect(job.runs).toHaveLength(1);
  expect(lastLosses).toEqual([lastLosses[0], lastLosses[0]]);
  expect(Number(lastLosses[0])).toBeLessThan(0.1);
});

test("a rank that raises is blamed, and not the ranks that its shutdown barrier waits for", async () => {
  const program = `import jax, os, time
jax.distributed.initialize()
if os.environ["MUSTER_RANK"] == "1": raise ValueError("bad batch")
time.sleep(600)`;
  const jobId = await muster.ok([
    ...runJax(3, "--detach", "--shutdown-timeout", "1s"),
    python,
    "-c",
    program,
  ]);
  const { failure } = await muster.untilState(jobId, JobState.FAILED);
  expect(failure?.message).toContain("rank 1 went to the shutdown barrier alone");
  const shown = await muster.ok(["coordinator", "show", jobId]);
  expect(shown).toMatch(/^rank 1 +failed .* raised /m);
  expect(shown).toMatch(/Missing: +rank 0, 2/);
  expect((await muster.cli(["logs", jobId])).stderr).toContain("ValueError: bad batch");
});
