import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
beforeAll(() => muster.startAgent({ args: ["--cpu", "2", "--memory", "2Gi"] }));

const words = (text) => text.split(" ");
const detach = (flags, command, options) =>
  muster.ok(["run", "-d", ...words(flags), "--", ...words(command)], options);

test("a short job goes ahead of a waiting gang, whose start survives a crash, and the history can be simulated", async () => {
  const ada = await person(muster, "ada");
  const running = await detach("--time 30m", "sleep 600");
  await muster.untilState(running, JobState.RUNNING);
  const gang = await detach("--gang 2", "true");
  const long = await detach("--time 2h", "true", ada);
  await muster.untilState(await detach("--time 1m", "true", ada), JobState.SUCCEEDED);
  const { startTime } = (await muster.jobs.explainJob({ jobId: gang })).explanation;
  expect(Number(startTime.seconds - (await muster.jobs.getJob({ jobId: running })).startTime.seconds)).toBe(
    1800,
  );
  expect(await muster.ok(["jobs"])).toMatch(/EST-START/);
  expect(await muster.ok(words("queue show default"))).toMatch(
    /^admin +1 +50% +50% .*cpu=1, memory=1Gi$[\s\S]*^ada +1 +0%/m,
  );
  expect(await muster.ok(words("node list --json"))).toMatch(/"allocated":\{"cpu":"1","memory":"1Gi"\}/);

  await muster.restart("SIGKILL");
  await muster.untilState(await muster.ok(words("run -d --time 1m -- true"), ada), JobState.SUCCEEDED);
  expect((await muster.jobs.explainJob({ jobId: gang })).explanation.startTime).toEqual(startTime);
  expect(await muster.ok(["explain", long])).toMatch(
    /kept for a job that is ahead of it[\s\S]*its owner holds 0%/,
  );
  await muster.ok(["cancel", running]);
  await muster.untilState(long, JobState.SUCCEEDED);

  const { all, owners } = await muster.json(words("simulate --since 1h --add-nodes node-1=2"));
  expect([all.simulated.jobs, all.simulated.meanWaitSeconds, owners.ada.simulated.jobs]).toEqual([5, 0, 3]);
  expect(all.real.meanWaitSeconds).toBeGreaterThan(0);
  expect((await muster.cli(words("simulate --since 1h --remove-nodes node-1"))).stderr).toMatch(
    /5 jobs that could never start/,
  );
});

test("limits refuse what they could never admit, and a queue gives its default time", async () => {
  await muster.ok(
    words("queue create small --limit cpu=50% --user-limit cpu=1 --default-time 1h --max-time 2d"),
  );
  await muster.ok(words("queue update small --limit cpu=8"));
  expect(await muster.ok(words("queue show small"))).toMatch(
    /Limits: +cpu=8\nUser limits: +cpu=1\nDefault time: +1h\nMax time: +2d/,
  );
  const refusal = async (flags) => (await muster.cli(words(`run ${flags} -- true`))).stderr;
  expect(await refusal("-q small --gang 2")).toMatch(
    /never start: each owner in queue "small" is limited to 1 cpu, and it asks for 2/,
  );
  expect(await refusal("-q small --time 3d")).toMatch(
    /--time: the longest time limit in queue "small" is 2d, not 3d/,
  );
  expect(await refusal("--resource nvidia.com/gpu=0.5")).toMatch(/a GPU cannot be shared/);
  const excluded = await muster.cli(words("run -d -q small --exclude node-1 -- true"));
  expect(excluded.stderr).toMatch(/cannot start on the present nodes: .*1 node excluded/);
  const { spec } = await muster.jobs.getJob({ jobId: excluded.stdout.trim() });
  expect(spec.pods[0].deadlineSeconds).toBe(3600);
});

test("a workload log is simulated with no server, under other queues too", async () => {
  const line = (id, submit, run, cpus, limit, user) =>
    `${id} ${submit} 0 ${run} ${cpus} -1 -1 ${cpus} ${limit} -1 1 ${user} 1 -1 -1 -1 -1 -1`;
  const jobs = [
    line(1, 0, 900, 4, 600, 1),
    line(2, 10, 100, 8, 100, 2),
    line(3, 20, 50, 3, 5000, 3),
    line(4, 30, 50, 4, 60, 3),
    line(5, 40, 9, 9, 9, 3),
  ];
  const log = muster.write("log.swf", `\ufeff; A comment\r\n${jobs.join("\r\n")}`);
  const args = [
    "simulate",
    log,
    ...words("--address 127.0.0.1:1 --nodes 2 --cpus-per-node 4 --schedule"),
    muster.path("out.csv"),
  ];
  const { stdout, stderr } = await muster.cli(args);
  expect(stderr).toMatch(/Left out: 1 job larger than the machine/);
  expect(stdout).toMatch(/^simulated +4 +5m17s/m);
  expect(readFileSync(muster.path("out.csv"), "utf8")).toBe("job,start\n1,0\n2,600\n3,700\n4,30\n");
  const queue = muster.write(
    "queue.yaml",
    "kind: Queue\nname: default\nuserLimits: { amounts: { cpu: 4 } }\nmaxTimeSeconds: 9000\n",
  );
  expect((await muster.cli([...args, "--queues", queue])).stderr).toMatch(/1 job refused .*limited to 4 cpu/);
});
