import { existsSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { isAlive } from "../../../infra/agent/testing/bench.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, startMuster } from "../../support/muster.js";

describeBackEnds("after kill -9", (backEnd) => {
  async function start() {
    const muster = await startMuster(await backEnd());
    onTestFinished(() => muster.close());
    /** A job that notes the pid of each of its runs, waits to be released, and exits with `code`. */
    async function gatedJob(name, code) {
      const [runs, gate] = [muster.path(`${name}.runs`), muster.path(`${name}.gate`)];
      const wait = `until [ -e ${gate} ]; do sleep 0.1; done`;
      const id = await muster.submit(`echo before; echo $$ >>${runs}; ${wait}; echo after; exit ${code}`);
      const pids = () => (existsSync(runs) ? readFileSync(runs, "utf8").split("\n").slice(0, -1) : []);
      await muster.untilState(id, JobState.RUNNING);
      await eventually(() => pids().length > 0);
      return { id, pids, release: () => muster.write(`${name}.gate`, "") };
    }
    return { muster, gatedJob };
  }

  test("of an agent, its restart adopts the jobs and reports their true exit codes", async () => {
    const { muster, gatedJob } = await start();
    const agent = await muster.startAgent();
    const [early, late, unwanted] = [
      await gatedJob("early", 7),
      await gatedJob("late", 0),
      await gatedJob("no", 0),
    ];
    await agent.kill();
    early.release();
    await eventually(() => !isAlive(early.pids()[0]));
    await muster.jobs.cancelJobs({ selector: { jobIds: [unwanted.id] } });
    const queued = await muster.submit("true");

    await muster.startAgent();
    expect((await muster.untilEnded(early.id)).exitCode).toBe(7);
    await muster.untilState(unwanted.id, JobState.CANCELLED);
    expect(isAlive(unwanted.pids()[0])).toBe(false);
    await muster.untilState(queued, JobState.SUCCEEDED);
    late.release();
    expect((await muster.untilState(late.id, JobState.SUCCEEDED)).runs).toHaveLength(1);
    for (const job of [early, late]) {
      expect(await muster.output(job.id)).toBe("before\nafter\n");
      expect(job.pids()).toHaveLength(1);
    }
  });

  test("of the server, the agent dials again and reports what ended meanwhile", async () => {
    const { muster, gatedJob } = await start();
    await muster.startAgent();
    const job = await gatedJob("job", 5);
    await muster.server.kill();
    job.release();
    await eventually(() => !isAlive(job.pids()[0]));
    await muster.start();
    expect(await muster.untilEnded(job.id)).toMatchObject({ exitCode: 5, runs: [{ attempt: 1 }] });
  });

  test("of an agent again and again in a stream of jobs, each job succeeds", async () => {
    const { muster } = await start();
    const ids = [];
    for (let round = 0; round < 3; round++) {
      const agent = await muster.startAgent();
      const script = `echo $MUSTER_JOB_ID >>${muster.path("ran")}`;
      const batch = await Promise.all(Array.from({ length: 20 }, () => muster.submit(script)));
      await muster.untilState(batch[0], JobState.RUNNING, JobState.SUCCEEDED);
      await agent.kill();
      ids.push(...batch);
    }
    await muster.startAgent();
    for (const id of ids) await muster.untilState(id, JobState.SUCCEEDED);
    expect(readFileSync(muster.path("ran"), "utf8").trim().split("\n").sort()).toEqual(ids.sort());
  });
});
