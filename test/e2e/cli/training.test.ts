import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { Submit } from "../../../gen/armada/submit_pb.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();
beforeAll(async () => {
  await muster.startAgent({ args: ["--resource", "nvidia.com/gpu=2"] });
});

const IDLE = "echo ready; while :; do sleep 0.1 & wait; done";
const detach = (flags: string[], script: string) =>
  muster.ok(["run", "-d", ...flags, "--", "sh", "-c", script]);
const untilPrinted = (id: string, text: string) =>
  eventually(async () => (await muster.output(id)).includes(text));
const causesOf = async (id: string) =>
  (await muster.untilEnded(id)).runs.map(({ failure }) => failure?.cause);

test.concurrent("a job that saves on its warning is resumed until it is done, and is otherwise no success", async () => {
  const script = `[ $MUSTER_ATTEMPT = 3 ] && exit; trap 'exit 0' USR1; ${IDLE}`;
  const limits = ["--time", "1h", "--warn", "usr1@59m57s"];
  const [resumed, once] = await Promise.all([
    detach([...limits, "--resume", "2"], script),
    detach(limits, script),
  ]);
  const followers = await Promise.all(
    ["--after", "--after-any", "--after-failure"].map((flag) =>
      muster.cli(["run", flag, once, "--", "true"]),
    ),
  );
  expect(followers.map(({ code }) => code)).toEqual([1, 0, 0]);
  expect(await muster.cli(["wait", once])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("warning"),
  });
  expect(await causesOf(resumed)).toEqual([Cause.DEADLINE, Cause.DEADLINE, undefined]);
  expect((await muster.cli(["run", "--after-failure", resumed, "--", "true"])).stderr).toContain(
    "after a failure",
  );
});

test.concurrent("preempted or requeued, a job has its grace period, and runs again although it exits 0", async () => {
  const save = "sleep 11; echo saved >>saves; exit 0";
  const script = `[ $MUSTER_ATTEMPT = 2 ] && exit; trap '${save}' TERM; ${IDLE}`;
  const ids = await Promise.all(
    [[], [], ["--no-requeue"]].map((flags) => detach(["--grace", "5m", ...flags], script)),
  );
  for (const id of ids) await untilPrinted(id, "ready");
  await muster.client(Submit).preemptJobs({ jobIds: [ids[0], ids[2]] });
  expect(await muster.ok(["requeue", ids[1]])).toBe(ids[1]);
  expect(await Promise.all(ids.map(causesOf))).toEqual([
    [Cause.PREEMPTED, undefined],
    [Cause.REQUEUED, undefined],
    [Cause.PREEMPTED],
  ]);
  expect(readFileSync(muster.path("saves"), "utf8")).toBe("saved\n".repeat(3));
  expect((await muster.cli(["requeue", ids[1]])).code).toBe(1);
});

test.concurrent("extend reaches a running job, and signal its handler", async () => {
  const script = `trap 'echo poked' HUP; trap 'echo warned; exit 0' USR1; ${IDLE}`;
  const id = await detach(["--time", "1h", "--warn", "USR1@59m45s"], script);
  await untilPrinted(id, "ready");
  await muster.jobs.extendJobs({ selector: { jobIds: [id] }, seconds: 7200 });
  await muster.ok(["extend", id, "--time", "+30m"]);
  expect((await muster.cli(["extend", id, "--time", "30m"])).stderr).toContain("already has a longer limit");
  const { startTime } = await muster.jobs.getJob({ jobId: id });
  await eventually(() => Date.now() / 1000 > Number(startTime.seconds) + 17);
  await muster.ok(["signal", id, "HUP"]);
  await untilPrinted(id, "poked");
  expect(await muster.output(id)).toBe("ready\npoked\n");
  await muster.ok(["signal", id, "SIGUSR1"]);
  expect(await causesOf(id)).toEqual([Cause.DEADLINE]);
  expect(await muster.ok(["audit", "--job", id])).toMatch(/time limit of 2h30m.*is sent SIGHUP/s);
});

test("jobs shows GPUs, the limit, the time left and why a job waits; logs shows a tail", async () => {
  const script = "seq 100; until [ -e gate ]; do sleep 0.1; done; seq 101 105";
  const id = await detach(["-s", "shown", "--gpus", "2", "--time", "2h"], script);
  await detach(["-s", "shown", "--after", id], "true");
  await untilPrinted(id, "100");
  const [heading, waiting, running] = (await muster.ok(["jobs", "-s", "shown"])).split("\n");
  expect(heading).toMatch(/^JOB +ID .* GPUS +NODES +RAN +LIMIT +LEFT +SUBMITTED +WAITS$/);
  expect(waiting).toContain(`job ${id} must succeed first`);
  expect(running).toMatch(/running +- +2 +node-1 +\S+ +2h +1h5\dm /);

  expect(await muster.ok(["logs", "--tail", "2", id])).toBe("99\n100");
  const following = muster.spawn(["logs", "-f", "--tail", "1", id]);
  await following.printed("100");
  muster.write("gate", "");
  expect((await following.exited).stdout).toBe("100\n101\n102\n103\n104\n105\n");
  await muster.untilState(id, JobState.SUCCEEDED);
});

test.each([
  [["run", "--warn", "USR1@1m", "--", "true"], 1, /--warn: needs a time limit/],
  [["run", "--time", "1h", "--warn", "USR1", "--", "true"], 2, /such as USR1@5m/],
  [["run", "--resume", "1", "--", "true"], 1, /--resume: needs a time limit/],
  [["run", "--owner", "ada", "--", "true"], 2, /--after/],
  [["signal", "1", "LOUD"], 2, /choose from HUP/],
])("%j is refused with its cause", async (args, code, message) => {
  expect(await muster.cli(args)).toMatchObject({ code, stderr: expect.stringMatching(message) });
});
