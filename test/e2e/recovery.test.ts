import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeBackEnds } from "../support/back-ends.js";
import { type Muster, useMuster } from "../support/muster.js";
import { expectToSurviveCrashes } from "../support/server-crashes.js";
import { listAllJobs } from "../support/submit-stream.js";

async function answersOf(muster: Muster, jobId: string) {
  const timeline = [];
  for await (const { entries } of muster.log.tail({ jobs: { jobIds: [jobId] } })) timeline.push(...entries);
  return {
    timeline,
    job: await muster.jobs.getJob({ jobId }),
    jobs: await listAllJobs(muster),
    // Usage decays with the clock.
    queues: (await muster.queues.listQueues({})).queues.map(({ usage, ...rest }) => ({
      ...rest,
      usage: usage > 0,
    })),
    nodes: (await muster.nodes.listNodes({})).nodes.map(({ spec }) => spec),
  };
}

describeBackEnds("a server", (backEnd) => {
  const muster = useMuster(backEnd);

  test("killed in a stream of submits keeps every acknowledged job once, and runs none again", async () => {
    await expectToSurviveCrashes(muster, 2);
  });

  test("whose read models are deleted gives the same answers, and still knows a repeated submit", async () => {
    await muster.startAgent({ node: "second" });
    await muster.ok(["queue", "create", "research"]);
    const submit = () => muster.submit("echo oops >&2; exit 3", { queue: "research", clientId: "once" });
    const { id } = await muster.untilEnded(await submit());
    const before = await answersOf(muster, id);
    expect([before.job.exitCode, before.timeline.length > 2]).toEqual([3, true]);

    await muster.server.stop();
    const views = join(muster.serverDir, "views");
    expect(readdirSync(views)).not.toEqual([]);
    rmSync(views, { recursive: true });
    await muster.start();
    expect(await submit()).toBe(id);
    expect(await answersOf(muster, id)).toEqual(before);
  });

  test("refuses to share its directory with a second one", async () => {
    const { code, stderr } = await muster.cli(["serve", ...muster.logArgs, "--listen", "127.0.0.1:0"]);
    expect(code).not.toBe(0);
    expect(stderr).toContain(`is in use by another Muster process (pid ${muster.server.pid} `);
    expect(stderr.trimEnd().split("\n")).toHaveLength(1);
    await muster.submit("true");
  });
});
