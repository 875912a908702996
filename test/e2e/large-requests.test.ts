import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { graphOf, some } from "../../domain/federation/testing/graphs.js";
import { ClusterService } from "../../gen/muster/v1/cluster_service_pb.js";
import { ClusterKind } from "../../gen/muster/v1/federation_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { eventually, shellJob, useMuster } from "../support/muster.js";

const muster = useMuster();

test("an oversized request is refused as such, and its client goes on working", async () => {
  const jobs = [shellJob("x".repeat(17 * 2 ** 20))];
  for (let count = 0; count < 3; count++) {
    await expect(muster.jobs.submitJobs({ jobs })).rejects.toMatchObject({
      code: Code.ResourceExhausted,
      rawMessage: expect.stringContaining("larger than 16777216 bytes"),
    });
    await muster.jobs.getJob({ jobId: await muster.submit("true") });
  }
});

test("an array of 10,000 with an argument of 2,000 bytes is stored whole", async () => {
  const array = (bytes: number) => ["run", "-d", "--array", "0-9999", "--", "echo", "x".repeat(bytes)];
  const ids = (await muster.ok(array(2_000))).split("\n");
  expect(new Set(ids).size).toBe(10_000);
  const { spec } = await muster.jobs.getJob({ jobId: ids.at(-1) });
  expect([spec.array.index, spec.pods[0].containers[0].command[1].length]).toEqual([9_999, 2_000]);
  expect((await muster.cli(array(100_000))).stderr).toMatch(/more than 48 MiB.*at most \d+ at once/);
});

const queued = async () => (await muster.queues.getQueue({ name: "default" })).queuedJobs;

test("a submit of which some jobs are stored at kill -9 is whole after the restart, and its retry adds none", async () => {
  const before = await queued();
  const jobs = Array.from({ length: 10_000 }, (_, index) => ({
    ...shellJob("true"),
    jobSet: "cut",
    clientId: `cut-${index}`,
  }));
  const submit = muster.jobs.submitJobs({ jobs }).catch(String);
  await eventually(async () => (await queued()) > before, 240_000);
  await muster.restart("SIGKILL");
  await submit;
  expect((await queued()) - before).toBe(10_000);
  expect((await muster.jobs.submitJobs({ jobs })).jobs.filter(({ duplicate }) => !duplicate)).toEqual([]);
}, 300_000);

test("an array after a cancelled one of 10,000 is cancelled, and each job names one cause", async () => {
  await muster.jobs.cancelJobs({ selector: { jobSet: "cut" } });
  const before = await queued();
  await muster.ok(["run", "-d", "--job-set", "late", "--array", "0-9999", "--after", "cut", "--", "true"]);
  expect(await queued()).toBe(before);
  const [last] = (await muster.jobs.listJobs({ jobSet: "late", pageSize: 1 })).jobs;
  expect(last).toMatchObject({ arrayIndex: 9_999, state: JobState.CANCELLED });
  expect(last.failure.message).toMatch(/^it depends on job \w+, which was cancelled$/);
}, 300_000);

test("large JSON and a large graph are read, and refused, as small ones are", async () => {
  const headers = { authorization: `Bearer ${muster.token}`, "content-type": "application/json" };
  const post = (path, json) =>
    fetch(muster.url + path, { method: "POST", headers, body: JSON.stringify(json) }).then((reply) =>
      reply.json(),
    );
  for (const word of ["é", "é".repeat(200_000)]) {
    const argumentOf = async (jobId) =>
      (await muster.jobs.getJob({ jobId })).spec.pods[0].containers[0].args[0];
    const container = { name: "main", image: "busybox", args: [word] };
    const own = (more) =>
      post("/muster.v1.JobService/SubmitJobs", {
        jobs: [{ spec: { pods: [{ containers: [container] }], ...more } }],
      });
    expect(await argumentOf((await own({})).jobs[0].jobId)).toBe(word);
    expect(await own({ nme: "x" })).toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining('"nme"'),
    });
    const containers = [{ ...container, resources: { requests: { cpu: 0.5 }, limits: { cpu: 0.5 } } }];
    const armada = (more) =>
      post("/v1/job/submit", {
        queue: "default",
        jobSetId: "json",
        jobRequestItems: [{ podSpec: { containers, ...more } }],
      });
    expect(await argumentOf((await armada({})).jobResponseItems[0].jobId)).toBe(word);
    expect((await armada({ nme: "x" })).message).toMatch("jobRequestItems[0].podSpec.nme: unknown key");
  }
  const [clusters, graph] = [muster.client(ClusterService), graphOf(some(100, "node", some(64, "core")))];
  const register = (text) => clusters.registerCluster({ name: "site", kind: ClusterKind.SITE, graph: text });
  await expect(register(graph.slice(0, -1))).rejects.toMatchObject({ code: Code.InvalidArgument });
  await register(graph);
  expect((await clusters.getCluster({ name: "site" })).resources).toMatchObject({ core: "6400" });
}, 300_000);

test("while the read models are rebuilt, /readyz says how far that has come", async () => {
  await muster.server.stop();
  rmSync(join(muster.serverDir, "views"), { recursive: true });
  const started = muster.start();
  const { pid } = muster.server;
  let text = "";
  while (!text.includes("replaying") && !text.startsWith("ready")) {
    text = await fetch(`${muster.url}/readyz`).then(
      (reply) => reply.text(),
      () => "",
    );
    // On any machine, the rebuild is to last long enough to be reported.
    if (text) process.kill(pid, "SIGSTOP");
    await sleep(100);
    process.kill(pid, "SIGCONT");
  }
  expect(text).toMatch(/^not ready: replaying the log: \d+% \(position [\d,]+ of [\d,]+\)/);
  await started;
}, 300_000);
