// What keeps one user from holding a node against others, and what the command line says of mistakes.
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
let ada: Awaited<ReturnType<typeof person>>;
beforeAll(async () => {
  await muster.startAgent({ args: ["--cpu", "2", "--memory", "2Gi"] });
  ada = await person(muster, "ada");
});

const words = (text) => text.split(" ");
const said = async (line, options?) => (await muster.cli(words(line), options)).stderr;

test("a backfilled job cannot be extended past a kept start, except by an admin", async () => {
  const running = await muster.ok(words("run -d --time 10m -- sleep 600"));
  await muster.untilState(running, JobState.RUNNING);
  const gang = await muster.ok(words("run -d --gang 2 -- true"));
  const short = await muster.ok(words("run -d --time 2m -- sleep 600"), ada);
  await muster.untilState(short, JobState.RUNNING);
  expect(await said(`extend ${short} --time 30d`, ada)).toMatch(/would delay .*waiting job.*only an admin/);
  expect((await muster.jobs.getJob({ jobId: short })).timeLimitSeconds).toBe(120);
  expect(await said(`signal ${running} USR1`, ada)).toMatch(/"ada" may not signal another's job/);
  const extension = { selector: { jobIds: [short] }, seconds: 86_400 };
  expect((await muster.jobs.extendJobs(extension)).jobIds).toEqual([short]);
  await muster.jobs.cancelJobs({ selector: { jobIds: [gang, short, running] } });
});

test("refusals name the flags that were typed", async () => {
  const queue = "queue create small --max-time 1h --limit cpu=1";
  expect(await said(`${queue} --default-time 2h`)).toMatch(/^muster: --default-time: the longest/);
  await muster.ok(words(queue));
  const waiting = await muster.ok(words("run -d -q small --selector no=where -- true"));
  expect(await said(`extend ${waiting} --time 2h`)).toMatch(/^muster: --time: the longest/);
  expect(await said("run --dry-run -q small --cpu 2 -- true")).toMatch(/^muster: the job: it could never/);
  expect(await said("run --grace 300d -- true")).toMatch(/^muster: --grace: the longest grace period is 1h/);
  const { stdout, stderr } = await muster.cli(
    words("run --dry-run --array 0-1 --exclude nn1,node-1 -- true"),
  );
  expect(stdout).toMatch(/^Indexes 0 to 1: /);
  expect(stderr).toMatch(/warning: --exclude: there is no node "nn1"\n0 of 2/);
});

test("--quiet gives the cause of a failure, unless the exit code is the program's", async () => {
  expect(await said("run --quiet -- nosuchprog")).toMatch(/failed: .*nosuchprog/);
  expect(await said("run --quiet --output /dev/full -- echo hi")).toMatch(/failed: .*\/dev\/full/);
  expect(await muster.cli(words("run --quiet -- false"))).toMatchObject({ code: 1, stderr: "" });
});

test("explain says when a pod that ignores SIGTERM is killed", async () => {
  const script = "trap '' TERM; echo up; while :; do sleep 1; done";
  const id = await muster.ok([...words("run -d --grace 20s -- sh -c"), script]);
  await muster.untilState(id, JobState.RUNNING);
  for await (const _ of muster.jobs.readOutput({ jobId: id, follow: true })) break;
  await muster.jobs.cancelJobs({ selector: { jobIds: [id] } });
  await muster.untilState(id, JobState.STOPPING);
  const { explanation } = await muster.jobs.explainJob({ jobId: id });
  expect(explanation?.details.join()).toMatch(/gets SIGKILL in \d+s, at the end of its grace period of 20s/);
  await muster.jobs.signalJobs({ selector: { jobIds: [id] }, signal: "SIGKILL" });
});

test("simulate keeps its input, and says what a user cannot see", async () => {
  const [log, link] = [muster.path("w.swf"), muster.path("link.swf")];
  const text = "1 0 0 5 1 -1 -1 1 60 -1 1 4 4 -1 -1 -1 -1 -1\n";
  writeFileSync(log, text);
  symlinkSync(log, link);
  expect(await said(`simulate ${log} --nodes 1 --schedule ${link}`)).toMatch(/would overwrite/);
  expect(readFileSync(log, "utf8")).toBe(text);
  expect(await said("simulate --since 1h", ada)).toMatch(/other people's jobs are left out .*"default"/);
});
