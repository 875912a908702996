import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test } from "vitest";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { UsageService } from "../../gen/muster/v1/usage_service_pb.js";
import { giveMachine, setClock, YEAR_MS } from "../support/machine.js";
import { eventually, freePort, Muster } from "../support/muster.js";

const HOUR_MS = 3_600_000;

/** A cell with a job that runs until `finish` is called. */
async function busyCell() {
  const muster = new Muster(await freePort());
  onTestFinished(() => muster.close());
  giveMachine(muster);
  await muster.start();
  const agent = await muster.startAgent();
  const jobId = await muster.submit(`until [ -e ${muster.path("done")} ]; do sleep 0.1; done`);
  await muster.untilState(jobId, JobState.RUNNING);
  const finish = () => muster.write("done", "") && muster.untilState(jobId, JobState.SUCCEEDED);
  return { muster, agent, jobId, finish };
}

const hourToken = (muster: Muster) =>
  muster.client(TokenService).createToken({ user: "ada", lifetime: { seconds: 3_600n } });

async function cpuHours(muster: Muster): Promise<number> {
  const { rows } = await muster.client(UsageService).getUsage({});
  return rows.reduce((sum, { resourceHours }) => sum + resourceHours.cpu, 0);
}

async function expectRightTimes(muster: Muster, tokenId: string): Promise<void> {
  await muster.submit("true");
  const times = [];
  for await (const { entries } of muster.log.tail({}))
    times.push(...entries.map(({ event }) => timestampMs(event.time)));
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(times.at(-1)).toBeLessThanOrEqual(Date.now() + 5_000);
  expect(await cpuHours(muster)).toBeLessThan(0.1);
  const { expireTime } = await muster.client(TokenService).getToken({ id: tokenId });
  expect(Math.abs(timestampMs(expireTime) - Date.now() - HOUR_MS)).toBeLessThan(HOUR_MS / 10);
}

test("a clock that is a year ahead for a moment leaves no trace, also at a start", async () => {
  const { muster, finish } = await busyCell();
  const earlier = await hourToken(muster);
  await setClock(muster, YEAR_MS);
  const { token } = await hourToken(muster);
  await muster.connectAs(earlier.secret).client(JobService).listJobs({});
  await finish();
  await muster.server.printed("the clock has jumped");

  await muster.server.stop();
  const started = muster.start();
  await muster.server.printed("waiting in case it is put right");
  await setClock(muster, 0);
  await started;
  await expectRightTimes(muster, token.id);
});

test("a cell that believed a wrong clock still times its runs, and can be repaired", async () => {
  const { muster, agent, jobId } = await busyCell();
  await agent.kill();
  await muster.server.stop();
  await setClock(muster, 20 * 24 * HOUR_MS);
  await muster.start();
  const { token } = await hourToken(muster);
  // A node times the runs that it reports, so only one that is written off is charged by the wrong clock.
  await muster.ok(["cancel", jobId]);
  await eventually(() => muster.ok(["node", "remove", "node-1"]));
  await muster.untilState(jobId, JobState.CANCELLED);
  await muster.server.stop();
  await setClock(muster, 0);
  await muster.start();
  await muster.startAgent();
  await muster.server.printed("muster cell repair-clock");
  const { runs } = await muster.untilEnded(await muster.submit("sleep 1"));
  expect(timestampMs(runs[0].endTime) - timestampMs(runs[0].leaseTime)).toBeGreaterThan(900);
  expect(await cpuHours(muster)).toBeGreaterThan(40);

  const repair = (...flags: string[]) => muster.cli(["cell", "repair-clock", ...muster.logArgs, ...flags]);
  await muster.server.stop();
  const head = await muster.ok(["audit", "verify", ...muster.logArgs]);
  expect(await repair()).toMatchObject({ code: 1, stderr: expect.stringMatching(/19d23h ahead.*--yes/s) });
  expect(await repair("--yes")).toMatchObject({ code: 0 });
  await muster.start();
  await expectRightTimes(muster, token.id);
  await muster.ok(["audit", "verify", ...muster.logArgs, "--head", head]);
  const end = await muster.ok(["audit", "verify", ...muster.logArgs]);
  const past = muster.spawn(["replay", ...muster.logArgs, "--at", end.split(":")[0], "--no-auth"]);
  await past.printed(/^http.*\n/);
  expect(await muster.json(["token", "list", "--address", past.stdout.trim()])).toEqual(
    await muster.json(["token", "list"]),
  );
});
