import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { useMuster } from "../../support/muster.js";

const muster = useMuster();
beforeAll(() => muster.startAgent({ args: ["--ignore-images"] }));

const jobFile = (cpu, memory) => `queue: default
jobSetId: file
jobs:
  - podSpec:
      containers:
        - { name: a, image: x, command: ["true"], resources: { requests: { cpu: ${cpu}, memory: ${memory} }, limits: { cpu: ${cpu}, memory: ${memory} } } }
`;

test("a gang is retried whole, with its env file and output files", async () => {
  muster.write("secrets.env", "WORD=hush\n");
  const script = 'test $MUSTER_ATTEMPT = 2 && echo "$WORD $MUSTER_RANK/$MUSTER_WORLD_SIZE"';
  const flags = ["--gang", "2", "--retries", "1", "--env-file", "secrets.env", "--output", "out-%n-%r"];
  const output = await muster.ok(["run", ...flags, "--", "sh", "-c", script]);
  expect(output.split("\n").sort()).toEqual(["[0] hush 0/2", "[1] hush 1/2"]);
  expect(readFileSync(muster.path("out-2-1"), "utf8")).toBe("hush 1/2\n");
});

test("run, wait, jobs and explain say why a job waits", async () => {
  const run = muster.spawn(["run", "--cpu", "16", "--no-requeue", "--", "true"]);
  const why = "too little cpu: it asks for 16, and the largest has 8";
  await run.printed(why);
  const [, id] = /Job (\w+)/.exec(run.stderr);
  const wait = muster.spawn(["wait", id]);
  await wait.printed(why);
  expect(await muster.ok(["jobs", id])).toMatch(new RegExp(`Waits: .*${why}`));
  expect(await muster.ok(["explain", id])).toMatch(new RegExp(`Place: +1 of 1 .*Nodes: +1 with ${why}`, "s"));
  expect((await muster.jobs.getJob({ jobId: id })).spec.requeue).toBe(Requeue.NEVER);
  await muster.ok(["cancel", id]);
  expect((await run.exited).stderr).toMatch(/\(true\) cancelled by admin\n$/);
  expect((await wait.exited).stderr.match(/waits/g)).toHaveLength(1);
});

test("a dry run says when a job could not start where it would be placed", async () => {
  const file = muster.write("entry.yaml", jobFile(1, "1Gi").replace("command:", "args:"));
  expect(await muster.cli(["submit", "--dry-run", file])).toMatchObject({
    stdout: expect.stringMatching(/placed on local\/node-1, and could not start: .*"a" has no command/),
    stderr: expect.stringContaining("0 of 1 job would start now"),
  });
});

test("a dry run says where each job would go, warns of likely mistakes, and stores nothing", async () => {
  const files = [muster.write("small.yaml", jobFile(1, 64)), muster.write("large.yaml", jobFile(9, "1Gi"))];
  const { code, stdout, stderr } = await muster.cli(["submit", "--dry-run", ...files]);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /small\.yaml:\d.*would start now on local\/node-1.*\n.*large\.yaml:\d.*would wait.*asks for 9/,
  );
  expect(stderr).toMatch(/warning: .*small\.yaml.*64 bytes of memory/);
  const odd = await muster.cli([
    "run",
    "--dry-run",
    "--resource",
    "gpu=1",
    "--gang",
    "2",
    "--spread",
    "--",
    "echo hi",
  ]);
  expect(odd.stderr).toMatch(/"gpu" is a resource of its own.*\n.*try sh -c 'echo hi'/);
  expect((await muster.jobs.listJobs({ jobSet: "file" })).jobs).toEqual([]);
});

test("a cordoned queue starts nothing, and a class can be set and used", async () => {
  await muster.ok(["priority-class", "set", "urgent", "--priority", "2000"]);
  expect(await muster.ok(["priority-class", "list"])).toMatch(/^NAME.*\nurgent +2000 +no\n/);
  await muster.ok(["queue", "cordon", "default"]);
  const run = muster.spawn([
    "run",
    "--priority-class",
    "urgent",
    "--array",
    "3,5",
    "--",
    "printenv",
    "MUSTER_INDEX",
  ]);
  await run.printed('queue "default" is cordoned');
  await muster.ok(["queue", "uncordon", "default"]);
  const { code, stdout, stderr } = await run.exited;
  expect([code, stdout.split("\n").sort()]).toEqual([0, ["", "[printenv-3] 3", "[printenv-5] 5"]]);
  expect(stderr).toMatch(/Submitted 2 jobs to job set printenv-\w+\./);
});

test("drain waits for a node's jobs, and undrain lets new ones on", async () => {
  const busy = await muster.submit(`until [ -e ${muster.path("done")} ]; do sleep 0.1; done`);
  await muster.untilState(busy, JobState.RUNNING);
  expect((await muster.cli(["node", "drain", "local/node-1", "--timeout", "1ms"])).code).toBe(124);
  const drain = muster.spawn(["node", "drain", "node-1", "--reason", "new driver"]);
  await drain.printed("Waiting for 1 job");
  const next = await muster.submit("true");
  muster.write("done", "");
  expect(await drain.exited).toMatchObject({ code: 0, stderr: expect.stringMatching(/is drained\.\n$/) });
  expect(await muster.ok(["node", "show", "node-1"])).toMatch(/State: +drained\nReason: +new driver/);
  expect((await muster.jobs.getJob({ jobId: next })).state).toBe(JobState.QUEUED);
  await muster.ok(["node", "undrain", "node-1"]);
  await muster.untilState(next, JobState.SUCCEEDED);
});
