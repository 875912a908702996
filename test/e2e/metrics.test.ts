import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { as, failureOf } from "../../infra/rpc/testing/port.js";
import { ROOT, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";

const muster = useMuster();

async function scrape(): Promise<string> {
  const { secret } = await person(muster, "prometheus");
  const response = await fetch(`${muster.url}/metrics`, as(secret));
  expect(response.headers.get("content-type")).toContain("text/plain; version=0.0.4");
  return response.text();
}

test("the metrics follow jobs, leases, calls and commits, and each is in the manual", async () => {
  const queue = 'a "quoted" \\ name';
  await muster.queues.createQueue({ queue: { name: queue, priorityFactor: 1 } });
  await muster.startAgent();
  await muster.submit("true", { queue, spec: { cluster: "nowhere" } });
  await muster.untilEnded(await muster.submit("exit 3"));
  await muster.untilState(await muster.submit("sleep 600"), JobState.RUNNING);
  await failureOf(muster.jobs.getJob({ jobId: "none" }));

  const text = await scrape();
  const values = Object.fromEntries(
    [...text.matchAll(/^(\w.*) (\S+)$/gm)].map(([, key, value]) => [key, +value]),
  );
  expect(values).toMatchObject({
    [`muster_queued_jobs{queue=${JSON.stringify(queue)}}`]: 1,
    'muster_queued_jobs{queue="default"}': 0,
    'muster_leases{queue="default"}': 1,
    muster_leases_granted_total: 2,
    'muster_leases_ended_total{cause="exit_code"}': 1,
    muster_jobs_submitted_total: 3,
    'muster_jobs_ended_total{state="failed"}': 1,
    'muster_job_wait_seconds_bucket{le="900",queue="default"}': 2,
    'muster_nodes{cluster="local",state="ready"}': 1,
    'muster_calls_total{call="muster.v1.JobService/SubmitJobs",code="ok"}': 3,
    'muster_calls_total{call="muster.v1.JobService/GetJob",code="not_found"}': 1,
    muster_projection_lag_events: 0,
    muster_writer: 1,
  });
  expect(values.muster_commit_duration_seconds_count).toBeGreaterThan(3);

  const manual = readFileSync(`${ROOT}/docs/metrics.md`, "utf8");
  const names = [...text.matchAll(/^# TYPE (muster_\w+)/gm)].map(([, name]) => name);
  expect(names.sort()).toEqual([...manual.matchAll(/^\| `(muster_\w+)`/gm)].map(([, name]) => name).sort());
});
