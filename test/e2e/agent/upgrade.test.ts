import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { isAlive } from "../../../infra/agent/testing/bench.js";
import { eventually, useMuster } from "../../support/muster.js";
import { muster010 } from "../../support/release.js";

const muster = useMuster();

test("jobs that an agent of 0.1.0 started are adopted, with their output and exit codes", async () => {
  const flags = ["--dir", muster.agentDir(), "--node", "node-1", "--cpu", "8", "--memory", "8Gi"];
  const old = muster.spawnProgram(process.execPath, [await muster010(), "agent", ...flags]);
  const gate = (name) => `until [ -e ${muster.path(name)} ]; do sleep 0.1; done`;
  async function start(script) {
    const id = await muster.submit(`echo $$; ${script}`);
    return { id, pid: await eventually(async () => /^\d+/.exec(await muster.output(id))?.[0]) };
  }
  const [finished, meanwhile, later, cancelled, damaged] = await Promise.all([
    start(`${gate("0")}; echo warning >&2; sleep 0.5; echo end`),
    start(`${gate("1")}; echo meanwhile >&2; exit 7`),
    start(`${gate("2")}; echo later`),
    start("trap 'echo saved; exit' TERM; while :; do sleep 0.1; done 2>/dev/null"),
    start("[ $MUSTER_ATTEMPT = 2 ] || sleep 600"),
  ]);
  muster.write("0", "");
  await muster.untilState(finished.id, JobState.SUCCEEDED);
  const finishedOutput = await muster.output(finished.id);
  await old.stop();
  muster.write("1", "");
  await eventually(() => !isAlive(meanwhile.pid));
  const pods = join(muster.agentDir(), "pods");
  truncateSync(
    join(
      pods,
      readdirSync(pods).find((key) => key.startsWith(damaged.id)),
      "pod.json",
    ),
    20,
  );

  await muster.startAgent();
  expect(isAlive(damaged.pid)).toBe(false);
  expect((await muster.untilEnded(meanwhile.id)).exitCode).toBe(7);
  await muster.jobs.cancelJobs({ selector: { jobIds: [cancelled.id] } });
  await muster.untilState(cancelled.id, JobState.CANCELLED);
  const following = muster.spawn(["logs", "--follow", later.id]);
  await following.printed(later.pid);
  muster.write("2", "");
  expect(await following.exited).toMatchObject({ code: 0, stdout: `${later.pid}\nlater\n` });
  expect((await muster.untilState(later.id, JobState.SUCCEEDED)).runs).toHaveLength(1);
  expect(await Promise.all([finished, meanwhile, cancelled].map(({ id }) => muster.output(id)))).toEqual([
    finishedOutput,
    `${meanwhile.pid}\nmeanwhile\n`,
    `${cancelled.pid}\nsaved\n`,
  ]);
  const { runs } = await muster.untilState(damaged.id, JobState.SUCCEEDED);
  expect(runs[0].failure).toMatchObject({
    cause: Cause.NODE_FAULT,
    message: expect.stringContaining("pod.json"),
  });
});
