import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { tailLog } from "../../../infra/client/tail.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();
const TRIALS = 200;
const FLAKY = [77, 177];

const PREPARE = "until [ -e go ]; do sleep 0.1; done; mkdir runs; touch prepared";
// From index 30 on, trials wait for the restart, so that it finds the array at its limit.
const TRIAL = `test -e prepared || exit 9
echo run >> runs/$MUSTER_INDEX
until [ $MUSTER_INDEX -lt 30 ] || [ -e restarted ]; do sleep 0.5; done
case $MUSTER_INDEX in ${FLAKY.join("|")}) test -e mended;; esac`;

const detach = (flags, script) =>
  muster.ok(["run", "-d", "--cpu", "10m", ...flags, "--", "sh", "-c", script]);
const runsOf = (index) => readFileSync(muster.path("runs", String(index)), "utf8").split("\n").length - 1;

async function mostAtOnce(jobSet) {
  let [held, most] = [0, 0];
  for await (const { kind } of tailLog(muster.connection, { jobs: { jobSet }, brief: true })) {
    held += Number(kind === "runLeased") - Number(kind === "runEnded");
    most = Math.max(most, held);
  }
  return most;
}

test("three commands run a pipeline through a restart, and retry reruns only what failed", async () => {
  await muster.startAgent();
  const prepare = await detach([], PREPARE);
  const trials = (
    await detach(["--array", `0-${TRIALS - 1}%20`, "--job-set", "sweep", "--after", prepare], TRIAL)
  ).split("\n");
  const summary = await detach(["--after", "sweep"], "ls runs | wc -l");
  expect(trials).toHaveLength(TRIALS);
  expect(await muster.ok(["explain", summary])).toContain('200 jobs of job set "sweep" must succeed first');

  muster.write("go", "");
  await eventually(() => readdirSync(muster.path("runs")).length === 50);
  expect(await muster.ok(["jobs", trials[TRIALS - 1]])).toMatch(
    /Waits: +its array runs at most 20 jobs at once/,
  );
  await muster.restart("SIGKILL");
  muster.write("restarted", "");

  const waited = await muster.cli(["wait", "--job-set", "sweep"]);
  expect(waited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("200 jobs: 198 succeeded, 2 failed"),
  });
  const cancelled = await muster.untilState(summary, JobState.CANCELLED);
  expect(cancelled.failure.message).toBe(`it depends on job ${trials[FLAKY[0]]}, which failed`);

  muster.write("mended", "");
  expect(await muster.ok(["retry", "--failed", "--job-set", "sweep"])).toBe(
    FLAKY.map((index) => trials[index]).join("\n"),
  );
  expect(await muster.ok(["retry", summary])).toBe(summary);
  expect((await muster.ok(["logs", "-f", summary])).trim()).toBe(String(TRIALS));
  await muster.ok(["wait", "--job-set", "sweep"]);
  expect(trials.map((_, index) => runsOf(index))).toEqual(
    trials.map((_, index) => (FLAKY.includes(index) ? 2 : 1)),
  );
  expect(await mostAtOnce("sweep")).toBe(20);
});
