// What the command line says when a job cannot start, or its agent is away.
import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, freePort, type Process, useMuster } from "../../support/muster.js";

const muster = useMuster();

const jobFile = (...cpus) =>
  JSON.stringify({
    queue: "default",
    jobSetId: "files",
    jobs: cpus.map((cpu) => ({
      podSpec: { containers: [{ name: "main", command: ["true"], resources: { requests: { cpu } } }] },
    })),
  });

const JOBSPEC = `version: 1
resources: [{type: slot, count: 1, label: task, with: [{type: core, count: 99}]}]
tasks: [{command: ["true"], slot: task, count: {per_slot: 1}}]
attributes: {system: {duration: 0}}
`;

let agent: Process;

test("submit names the jobs that no present node could take", async () => {
  agent = await muster.startAgent();
  const [files, jobspec] = await Promise.all(
    [jobFile("1", "99", "99"), JOBSPEC].map((input) => muster.cli(["submit", "-"], { input })),
  );
  expect(files.code).toBe(0);
  const second = files.stdout.split("\n")[1];
  expect(files.stderr).toMatch(new RegExp(`job ${second} and 1 more cannot start .*too little cpu`));
  expect(jobspec.stderr).toMatch(/the job cannot start on the present nodes: .*it asks for 99/);
});

test("dev --exit runs what fits its node, and fails with the reason for what never would", async () => {
  const file = muster.write("jobs.json", jobFile("1", "99"));
  const flags = ["--dir", muster.path("dev"), "--listen", `127.0.0.1:${await freePort()}`, "--cpu", "2"];
  const { code, stderr } = await muster.cli(["dev", "--exit", ...flags, file]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/could never start here: .*it asks for 99, and the largest has 2/);
  expect(stderr).toContain("2 jobs: 1 succeeded, 1 cancelled");
});

test("a job that names no memory is told where its amount comes from", async () => {
  const containers = [{ name: "main", command: ["sleep", "600"] }];
  const asking = (requests) => muster.submit("", { spec: { pods: [{ containers, requests }] } });
  const hog = await asking({ cpu: "1", memory: "8Gi" });
  await muster.untilState(hog, JobState.RUNNING);
  const waiting = [await asking({ cpu: "2" }), await asking({ cpu: "2", memory: "1Gi" })];
  const { holds } = await muster.jobs.explainWaits({ jobIds: waiting });
  expect(holds[waiting[0]].message).toMatch(/asks for 2Gi memory \(its default share.*--memory changes\)/);
  expect(holds[waiting[1]].message).toContain("asks for 1Gi memory, and");
  await muster.jobs.cancelJobs({ selector: { jobIds: [...waiting, hog] } });
  await muster.untilEnded(hog);
});

test("a dry run says what would become of each queue", async () => {
  const queue = (name) => `kind: Queue\nname: ${name}\npriorityFactor: 3\n`;
  const input = `${queue("default")}---\n${queue("fresh")}`;
  const lines = (await muster.ok(["submit", "--replace", "--dry-run", "-"], { input })).split("\n");
  expect(lines[0]).toBe('Queue "default" would change:');
  expect(lines).toContain("  priorityFactor: 1 -> 3");
  expect(lines).toContainEqual(expect.stringMatching(/permissions: .*everyone.* -> unset/));
  expect(lines.at(-1)).toBe('Queue "fresh" would be created.');
  expect((await muster.queues.listQueues({})).queues).toMatchObject([{ queue: { priorityFactor: 1 } }]);
});

test("a server of the past tells a caller with no token which one it takes", async () => {
  const past = muster.spawn(["replay", "--dir", muster.serverDir, "--at", "1"]);
  const [address] = await eventually(() => /127\.0\.0\.1:\d+/.exec(past.stdout + past.stderr) ?? undefined);
  const env = { XDG_STATE_HOME: muster.path("someone") };
  const { stderr } = await muster.cli(["jobs", "--address", address], { env });
  expect(stderr).toContain("takes only the admin token");
  await past.stop();
});

test("with the only agent silent, explain says why a job with retries does not start again", async () => {
  const ids = [await muster.submit("sleep 600", { spec: { retries: 1 } }), await muster.submit("sleep 600")];
  for (const id of ids) await muster.untilState(id, JobState.RUNNING);
  await agent.kill();
  const told = (jobId) =>
    eventually(async () => (await muster.jobs.explainJob({ jobId })).explanation.details[1]);
  expect(await told(ids[0])).toContain("while most agents are silent");
  expect(await told(ids[1])).toContain("Only a job with --requeue or --retries");
  agent = await muster.startAgent();
  await muster.jobs.cancelJobs({ selector: { jobIds: ids } });
});
