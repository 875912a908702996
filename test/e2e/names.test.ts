// A name that a person chooses is theirs, and every job has a number.
import { Code } from "@connectrpc/connect";
import { beforeAll, expect, test } from "vitest";
import { Submit } from "../../gen/armada/submit_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const muster = useMuster();
const nowhere = { cluster: "nowhere" };
let ada: Awaited<ReturnType<typeof person>>;
let bo: typeof ada;

beforeAll(async () => {
  await muster.startAgent();
  [ada, bo] = await Promise.all([person(muster, "ada"), person(muster, "bo")]);
});

const submit = async (who, script, job) =>
  (await who.jobs.submitJobs({ jobs: [shellJob(script, job)] })).jobs[0];
const stateOf = async ({ jobId }) => (await muster.jobs.getJob({ jobId })).state;

test("a client id is its owner's, and only Armada's API takes a changed spec under it", async () => {
  const job = { clientId: "lr-0.001" };
  const [first, second] = [await submit(ada, "true", job), await submit(bo, "false", job)];
  await muster.untilState(first.jobId, JobState.SUCCEEDED);
  await muster.untilState(second.jobId, JobState.FAILED);
  await muster.restart();
  expect(await submit(ada, "true", job)).toEqual({ ...first, duplicate: true });
  expect(await submit(bo, "false", job)).toEqual({ ...second, duplicate: true });
  await expect(submit(bo, "true", job)).rejects.toMatchObject({
    code: Code.AlreadyExists,
    message: expect.stringContaining(`your job ${second.jobId}, which has another spec`),
  });

  const amounts = { cpu: { string: "1" }, memory: { string: "64Mi" } };
  const containers = [{ name: "main", image: "busybox", resources: { requests: amounts, limits: amounts } }];
  const request = {
    queue: "default",
    jobSetId: "s",
    jobRequestItems: [{ ...job, podSpecs: [{ containers }] }],
  };
  const { jobResponseItems } = await bo.connection.client(Submit).submitJobs(request);
  expect(jobResponseItems[0].jobId).toBe(second.jobId);
});

test("two people's gangs and arrays of one id stay apart", async () => {
  const member = { spec: { gang: { id: "train", size: 2 } } };
  const [lone, failing] = [await submit(ada, "true", member), await submit(bo, "false", member)];
  await submit(bo, "sleep 600", member);
  await muster.untilState(failing.jobId, JobState.FAILED);
  expect(await muster.ok(["explain", lone.jobId])).toContain('only 1 of the 2 jobs of gang "train"');
  await submit(ada, "true", member);
  await muster.untilState(lone.jobId, JobState.SUCCEEDED);

  const limited = { spec: { array: { id: "trials", maxRunning: 1 } } };
  const long = await submit(ada, "sleep 600", limited);
  await muster.untilState(long.jobId, JobState.RUNNING);
  await muster.untilState((await submit(bo, "true", limited)).jobId, JobState.SUCCEEDED);
  await muster.ok(["cancel", long.jobId]);
});

test("a job set means the caller's jobs in every verb, unless it is widened", async () => {
  const sweep = { jobSet: "sweep", spec: nowhere };
  const set = ["--job-set", "sweep"];
  const [adas, bos] = [await submit(ada, "true", sweep), await submit(bo, "true", sweep)];
  const verbs = [
    ["cancel"],
    ["retry"],
    ["wait"],
    ["watch"],
    ["logs"],
    ["explain"],
    ["audit"],
    ["usage"],
    ["requeue"],
  ];
  const refusals = await Promise.all([
    ...verbs.map((verb) => muster.cli([...verb, ...set])),
    muster.cli(["run", "--after", "sweep", "--", "true"]),
  ]);
  for (const refusal of refusals)
    expect(refusal).toMatchObject({ code: 1, stderr: expect.stringContaining("--owner USER or --all") });

  const own = await submit(muster, "true", { jobSet: "sweep" });
  await muster.ok(["run", "--after", "sweep", "--", "true"]);
  expect(await muster.ok(["wait", ...set])).toMatch(new RegExp(`^${own.jobId} [^\\n]*$`));
  expect(await muster.ok(["cancel", ...set])).toBe("");
  expect(await muster.ok(["audit", ...set])).not.toContain(adas.jobId);
  expect(await muster.ok(["reprioritize", "--priority", "1", ...set, "--owner", "bo"])).toBe(bos.jobId);
  expect((await muster.cli(["cancel", ...set, "--owner", "bo"], { env: ada.env })).stderr).toMatch(
    /may not cancel/,
  );
  expect(await muster.ok(["cancel", ...set, "--all"])).toBe(`${adas.jobId}\n${bos.jobId}`);
  expect(await muster.ok(["retry", ...set], { env: bo.env })).toBe(bos.jobId);
  expect((await muster.cli(["run", "--after", "sweep", "--all", "--", "true"])).stderr).toContain(adas.jobId);
});

test("cancel takes an owner or a whole queue", async () => {
  const permissions = [{ subjects: [{ kind: "Group", name: "everyone" }], verbs: ["submit"] }];
  await muster.jobs.submitJobs({ queues: [{ name: "lab", priorityFactor: 1, permissions }] });
  const cy = await person(muster, "cy");
  const inLab = { queue: "lab", spec: nowhere };
  const jobs = [];
  for (const who of [ada, bo, cy]) jobs.push(await submit(who, "true", inLab));
  const elsewhere = await submit(cy, "true", { spec: nowhere });
  expect((await muster.cli(["cancel", "--all"])).code).toBe(2);
  expect((await muster.cli(["cancel", "--queue", "lab", "--all"], { env: ada.env })).stderr).toMatch(
    /may not cancel/,
  );
  expect(await stateOf(jobs[0])).toBe(JobState.QUEUED);
  expect(await muster.ok(["cancel", "--queue", "lab"], { env: ada.env })).toBe(jobs[0].jobId);
  expect(await muster.ok(["cancel", "--owner", "cy"])).toBe(`${jobs[2].jobId}\n${elsewhere.jobId}`);
  expect(await muster.ok(["cancel", "--queue", "lab", "--all"])).toBe(jobs[1].jobId);
});

test("a job's number stands for its id, and survives a retry and a rebuild of the read models", async () => {
  const job = await submit(muster, "echo I am $MUSTER_JOB_NUMBER; exit 1", {});
  const number = String(job.number);
  await muster.untilEnded(job.jobId);
  expect(await muster.ok(["logs", number])).toBe(`I am ${number}`);
  expect(await muster.ok(["retry", number])).toBe(job.jobId);
  await muster.ok(["run", "--after-failure", number, "--", "true"]);
  await muster.server.stop();
  await muster.ok(["replay", "--dir", muster.serverDir]);
  await muster.start();
  expect(await muster.ok(["jobs"])).toMatch(new RegExp(`^${number} +${job.jobId} `, "m"));
  expect((await submit(ada, "true", {})).number).toBe(job.number + 2);
  const { cancelledIds } = await ada.connection
    .client(Submit)
    .cancelJobs({ jobId: String((await submit(ada, "true", { spec: nowhere })).number) });
  expect(cancelledIds).toHaveLength(1);
  expect((await muster.cli(["logs", "99999"])).stderr).toContain('job "99999" does not exist');
});
