import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../gen/armada/job_pb.js";
import { JobRunState } from "../../gen/armada/query_pb.js";
import { QueueService } from "../../gen/armada/queue_pb.js";
import { JobState as MusterState } from "../../gen/muster/v1/run_pb.js";
import { newQueue, podSpec, refusalOf, waiting } from "../support/armada.js";
import { useMuster } from "../support/muster.js";

const TIME = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
const muster = useMuster();
beforeAll(async () => {
  await muster.startAgent();
});

/** The status, and each line of the body. */
async function call(route, json) {
  const [method, path] = route.split(" ");
  const headers = { authorization: `basic ${btoa(`admin:${muster.token}`)}` };
  const response = await fetch(muster.url + path, { method, headers, body: json && JSON.stringify(json) });
  const lines = (await response.text()).split("\n").filter(Boolean);
  return [response.status, ...lines.map((line) => JSON.parse(line))];
}

async function ok(route, json) {
  const [status, body] = await call(route, json);
  expect(status, JSON.stringify(body)).toBe(200);
  return body;
}

const item = (script, pod = {}) => ({
  podSpec: { containers: [{ name: "main", command: ["sh", "-c", script] }], ...pod },
});

async function submit(jobSetId, ...jobRequestItems) {
  const { jobResponseItems } = await ok("POST /v1/job/submit", {
    queue: "default",
    jobSetId,
    jobRequestItems,
  });
  return jobResponseItems.map(({ jobId }) => jobId);
}

test("the routes of queues", async () => {
  expect((await fetch(`${muster.url}/health`)).status).toBe(204);
  await ok("POST /v1/queue", { Name: "a b", PriorityFactor: 1 });
  await ok("PUT /v1/queue/a%20b", { name: "overridden", priorityFactor: 2.5 });
  expect(await ok("GET /v1/queue/a%20b")).toEqual({ name: "a b", priorityFactor: 2.5 });
  expect(await ok("GET /v1/queue/a%20b/info")).toEqual({ name: "a b" });
  const queues = [{ name: "a b", priorityFactor: 3 }];
  expect((await ok("POST /v1/batched/create_queues", { queues })).failedQueues).toHaveLength(1);
  expect(await ok("PUT /v1/batched/update_queues", { queues })).toEqual({});
  expect(await call("GET /v1/batched/queues?num=1")).toEqual([
    200,
    { result: { Event: { queue: queues[0] } } },
    { result: { Event: { end: {} } } },
  ]);
  await ok("DELETE /v1/queue/a%20b");
  const message = 'queue "a b" does not exist';
  expect(await call("GET /v1/queue/a%20b")).toEqual([404, { error: message, code: 5, message }]);
  expect(await call("POST /v1/job-set/a%20b/set", { errorIfMissing: true })).toEqual([
    404,
    { error: { grpc_code: 5, http_code: 404, message, http_status: "Not Found" } },
  ]);
});

test("a pod spec comes back whole, whichever encoding it went in by", async () => {
  const container = { name: "main", image: "app", readinessProbe: { httpGet: { port: 80 } } };
  const pod = (limits) => ({
    containers: [{ ...container, resources: { limits } }],
    volumes: [{ name: "scratch", emptyDir: {} }],
    terminationGracePeriodSeconds: 0,
  });
  const { submit: submitByGrpc, queue, events } = await newQueue(muster);
  const jobRequestItems = [{ podSpec: pod({ cpu: 1.5, memory: "0.25Gi" }) }];
  await ok("POST /v1/job/submit", { queue, jobSetId: "set", jobRequestItems });
  const [{ job }] = await events();
  expect(job.podSpec.containers[0].resources.limits.memory.string).toBe("0.25Gi");
  expect(job.podSpec.volumes[0].volumeSource.emptyDir).toBeDefined();
  await submitByGrpc([{ podSpec: job.podSpec }]);

  const [, ...lines] = await call(`POST /v1/job-set/${queue}/set`);
  const echoed = lines.flatMap(({ result }) => result.message.submitted?.job.podSpec ?? []);
  expect(echoed).toEqual([1, 2].map(() => pod({ cpu: "1500m", memory: "256Mi" })));
});

test.each([
  [{ jobs: [] }, "jobs: unknown key"],
  [
    { jobRequestItems: [item("true", { overhead: { memory: "64MB" } })] },
    'overhead.memory: "64MB" is not a quantity',
  ],
  [[], "expected a mapping"],
])("the body %j is refused", async (json, message) => {
  expect(await call("POST /v1/job/submit", json)).toMatchObject([
    400,
    { code: 3, message: expect.stringContaining(message) },
  ]);
});

test("the routes that tell of a job that failed", async () => {
  const [id] = await submit("told", {
    ...item("echo one; echo two; exit 3"),
    externalJobUri: "airflow://dag/task",
  });
  const { runs } = await muster.untilEnded(id);
  const [jobIds, runId] = [[id, "unknown"], runs[0].id];
  expect(await ok("POST /v1/job/status", { jobIds })).toEqual({
    jobStates: { [id]: JobState.FAILED, unknown: JobState.UNKNOWN },
  });
  const byUri = { queue: "default", jobset: "told", externalJobUri: "airflow://dag/task" };
  expect(await ok("POST /v1/job/statusUsingExternalJobUri", byUri)).toEqual({
    jobStates: { [id]: JobState.FAILED },
  });
  expect(await ok("POST /v1/job/errors", { jobIds })).toEqual({
    jobErrors: { [id]: "exited with code 3\none\ntwo" },
  });

  const times = { leasedTs: TIME, pendingTs: TIME, startedTs: TIME, finishedTs: TIME };
  const run = {
    runId,
    jobId: id,
    state: JobRunState.RUN_STATE_FAILED,
    cluster: "local",
    node: "node-1",
    ...times,
  };
  expect(await ok("POST /v1/run/details", { runIds: [runId, id] })).toEqual({
    jobRunDetails: { [runId]: run },
  });
  const { jobDetails } = await ok("POST /v1/job/details", {
    jobIds,
    expandJobSpec: true,
    expandJobRun: true,
  });
  expect(jobDetails[id]).toMatchObject({
    jobset: "told",
    latestRunId: runId,
    jobRuns: [run],
    jobSpec: { id },
  });

  const { log } = await ok("POST /v1/binoculars/log", { jobId: id });
  expect(log).toEqual(["one", "two"].map((line) => ({ line, timestamp: TIME })));
  expect(await ok("POST /v1/binoculars/log", { jobId: id, sinceTime: log[1].timestamp })).toEqual({
    log: [log[1]],
  });
  expect((await call("POST /v1/job/status", { jobIds: Array(501).fill(id) }))[0]).toBe(400);
});

test("the routes that steer jobs", async () => {
  const [one, two, three] = await submit("steered", ...[1, 2, 3].map(() => item("sleep 600")));
  const set = { queue: "default", jobSetId: "steered" };
  await muster.untilState(one, MusterState.RUNNING);
  expect((await ok("POST /v1/queues/active")).activeQueuesByPool.default.queues).toContain("default");
  expect(await ok("POST /v1/job/reprioritize", { jobIds: [one], newPriority: 1 })).toEqual({
    reprioritizationResults: { [one]: "" },
  });
  expect(await ok("POST /v1/job/preempt", { ...set, jobIds: [one] })).toEqual({
    preemptionResults: { [one]: "" },
  });
  expect(await ok("POST /v1/job/cancel", { jobId: two })).toEqual({ cancelledIds: [two] });
  for (const id of [one, two]) await muster.untilEnded(id);
  await ok("POST /v1/jobset/cancel", { ...set, reason: "done", filter: { states: ["PENDING", 2] } });
  await muster.untilEnded(three);
  expect(await ok("POST /v1/job/cancel", set)).toEqual({ cancelledIds: null });
  expect((await ok("POST /v1/job/details", { jobIds: [one, three] })).jobDetails).toMatchObject({
    [one]: { state: JobState.PREEMPTED },
    [three]: { state: JobState.CANCELLED, cancelReason: "done", cancelUser: "admin", cancelTs: TIME },
  });
});

test("QueueService cordons, preempts and cancels within one queue", async () => {
  const [{ queue: name, submit }, other] = [await newQueue(muster), await newQueue(muster)];
  const api = muster.client(QueueService);
  const stateOf = async (jobId) => MusterState[(await muster.jobs.getJob({ jobId })).state];
  await api.cordonQueue({ name });
  const cheap = { priorityClassName: "armada-preemptible" };
  const [plain, spot] = await submit([
    { podSpec: podSpec("sleep 600") },
    { podSpec: podSpec("sleep 600", {}, cheap) },
  ]);
  const [runs, waits] = await other.submit([{ podSpec: podSpec("true") }, waiting()]);
  await muster.untilEnded(runs);
  expect(await stateOf(plain)).toBe("QUEUED");

  await api.uncordonQueue({ name });
  await muster.untilState(spot, MusterState.RUNNING);
  await muster.untilState(plain, MusterState.RUNNING);
  await api.preemptOnQueue({ name, priorityClasses: ["armada-preemptible"] });
  await muster.untilState(spot, MusterState.FAILED);
  await api.cancelOnQueue({ name, jobStates: [JobState.QUEUED] });
  expect(await refusalOf(api.cancelOnQueue({ name, pools: ["gpu"] }))).toMatch(/^InvalidArgument: pools/);
  expect(await stateOf(plain)).toBe("RUNNING");
  await api.cancelOnQueue({ name, priorityClasses: ["armada-default"] });
  await muster.untilState(plain, MusterState.CANCELLED);
  expect(await stateOf(waits)).toBe("QUEUED");
});

test("cordoning a node drains it", async () => {
  expect((await call("POST /v1/binoculars/cordon", { nodeName: "absent" }))[0]).toBe(404);
  await ok("POST /v1/binoculars/cordon", { nodeName: "node-1" });
  expect((await muster.nodes.listNodes({})).nodes).toMatchObject([{ draining: true }]);
});
