import { existsSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { lessUsage } from "../../support/listings.js";
import { shellJob, useMuster } from "../../support/muster.js";

const jsonLines = (text) => text.split("\n").map((line) => JSON.parse(line));
const nowhere = { cluster: "nowhere" };

describeBackEnds("following and steering jobs", (backEnd) => {
  const muster = useMuster(backEnd);
  beforeAll(async () => {
    await muster.startAgent();
  });

  test("wait, watch, logs and jobs tell a job set's story", async () => {
    const good = await muster.submit("echo fine", { jobSet: "pair", spec: { name: "good" } });
    const bad = await muster.submit("printf oops >&2; exit 2", { jobSet: "pair", spec: { name: "bad" } });
    const waited = await muster.cli(["wait", "--job-set", "pair"]);
    expect(waited).toMatchObject({ code: 1, stderr: "2 jobs: 1 succeeded, 1 failed\n" });
    expect(await muster.ok(["wait", good])).toMatch(/succeeded/);

    const watched = jsonLines(await muster.ok(["watch", "--job-set", "pair", "--json"]));
    expect(watched.map((job) => job.state).sort()).toEqual(["JOB_STATE_FAILED", "JOB_STATE_SUCCEEDED"]);
    expect(await muster.cli(["logs", "--job-set", "pair"])).toEqual({
      code: 0,
      stdout: `[good-${good.slice(-4)}] fine\n`,
      stderr: `[bad-${bad.slice(-4)}] oops\n`,
    });
    expect(await muster.ok(["jobs", "--job-set", "pair", "--state", "failed", "--ids"])).toBe(bad);
    expect(await muster.ok(["jobs", bad])).toMatch(/Exit code: +2\n.*Last output: +oops/s);
  });

  test("reprioritize and cancel reach a job set and nothing else", async () => {
    const inside = await muster.submit("true", { jobSet: "steered", spec: nowhere });
    const outside = await muster.submit("true", { jobSet: "other", spec: nowhere });
    expect(await muster.ok(["reprioritize", "--priority", "5", "--job-set", "steered"])).toBe(inside);
    expect((await muster.cli(["wait", inside, "--timeout", "200ms"])).code).toBe(124);
    expect(await muster.ok(["cancel", "--job-set", "steered", "--reason", "bad data"])).toBe(inside);
    expect(await muster.jobs.getJob({ jobId: inside })).toMatchObject({
      state: JobState.CANCELLED,
      priority: 5,
    });
    expect(await muster.jobs.getJob({ jobId: outside })).toMatchObject({
      state: JobState.QUEUED,
      priority: 0,
    });
    expect(await muster.ok(["audit", "--job", inside])).toMatch(/bad data/);
  });

  test("a user's text cannot steer the terminal", async () => {
    const id = await muster.submit("printf 'evil\u202e\x9b2J\x1b[2J\\nforged line'; exit 1");
    await muster.untilEnded(id);
    for (const text of [await muster.ok(["jobs", id]), await muster.ok(["jobs", id, "--json"])]) {
      expect(text).toContain("evil");
      expect(text).not.toMatch(/[^\n\P{Cc}]|\u202e|^forged/mu);
    }
  });

  test("jobs pages through a long listing", async () => {
    const jobs = Array.from({ length: 1001 }, () => shellJob("true", { jobSet: "many", spec: nowhere }));
    const ids = (await muster.jobs.submitJobs({ jobs })).jobs.map((job) => job.jobId).reverse();
    expect(await muster.ok(["jobs", "--job-set", "many", "--ids", "--limit", "0"])).toBe(ids.join("\n"));
    expect((await muster.cli(["jobs", "--job-set", "many"])).stderr).toMatch(/newest 100/);
  });

  test("queues are created, changed and deleted", async () => {
    await muster.ok([
      "queue",
      "create",
      "lab",
      "--priority-factor",
      "2",
      "--limit",
      "cpu=50%",
      "--owner",
      "ann",
    ]);
    await muster.ok(["queue", "update", "lab", "--grant", "group:ops=cancel,watch", "--clear", "owners"]);
    expect((await muster.json(["queue", "show", "lab"])).queue).toEqual({
      name: "lab",
      priorityFactor: 2,
      resourceLimits: { cpu: 0.5 },
      permissions: [{ subjects: [{ kind: "Group", name: "ops" }], verbs: ["cancel", "watch"] }],
    });
    expect(await muster.ok(["queue", "list"])).toMatch(/^lab +open +2 +0 +0 +0% +- +cpu=50% +-$/m);
    await muster.ok(["queue", "delete", "lab"]);
    expect(await muster.cli(["queue", "delete", "lab"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/lab/),
    });
  });

  test("node list shows capacity, with no address or token given", async () => {
    const listing = await muster.ok(["node", "list"], { env: { MUSTER_ADDRESS: "" } });
    expect(listing).toMatch(/^node-1 +local +ready +0 +0\/8 +0\/8Gi/m);
  });

  test("replay rebuilds the read models, but not under a running server", async () => {
    const answers = () =>
      Promise.all([
        muster.json(["jobs", "--limit", "0"]),
        muster.ok(["queue", "list", "--json"]).then((text) => JSON.parse(text, lessUsage)),
      ]);
    const before = await answers();
    expect(await muster.cli(["replay", ...muster.logArgs])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/in use/),
    });
    await muster.server.stop();
    await muster.ok(["replay", "--dir", muster.serverDir]);
    await muster.start();
    expect(await answers()).toEqual(before);

    expect((await muster.cli(["replay", "--dir", muster.path("typo")])).stderr).toMatch(/no log in/);
    expect(existsSync(muster.path("typo"))).toBe(false);
  });
});
