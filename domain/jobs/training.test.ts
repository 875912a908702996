import { beforeEach, expect, test } from "vitest";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../gen/muster/v1/spec_pb.js";
import { ordersForJobs } from "../workflows/orders.js";
import { World } from "../workflows/testing/world.js";
import { MAX_REQUEUES_AFTER_INTERRUPTION } from "./settle.js";
import { preempt } from "./steer.js";
import { extend, requeue, signal } from "./steer-runs.js";

let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 2);
});

const pod = { deadlineSeconds: 60, warning: { signal: "SIGUSR1", secondsBefore: 10 } };
const leaveWarned = (id, index = 0) =>
  world.report(id, index, { start: {}, exit: { exitCode: 0, warned: true } });
const causes = (id) => world.job(id).runs.map(({ failure }) => failure?.cause);

test("exit 0 after a warning is no success, and uses a resume before a retry", () => {
  const id = world.submit({ pod, spec: { resumes: 2, retries: 1 } });
  const next = world.submit({ spec: { after: [{ on: { case: "jobId", value: id } }] } });
  leaveWarned(id);
  world.report(id, 0, { start: {}, exit: { cause: Cause.EXIT_CODE, exitCode: 99, warned: true } });
  world.fail(id);
  leaveWarned(id);
  expect(causes(id)).toEqual([Cause.DEADLINE, Cause.DEADLINE, Cause.EXIT_CODE, Cause.DEADLINE]);
  expect([id, next].map((each) => world.job(each).state)).toEqual([JobState.FAILED, JobState.CANCELLED]);
});

test("a rank that leaves on its warning does not cut the others' checkpoints short", () => {
  const id = world.submit({ pod, ranks: 2, spec: { resumes: 1 } });
  leaveWarned(id, 0);
  expect(world.job(id).state).toBe(JobState.RUNNING);
  world.fail(id, 1);
  world.finish(id);
  expect([world.job(id).state, causes(id)]).toEqual([JobState.SUCCEEDED, [Cause.DEADLINE, undefined]]);
});

test.each([Cause.EVICTED, Cause.NODE_FAULT, Cause.LOST])(
  "a rank that fails just before its peer's node reports cause %i costs the gang no retry",
  (cause) => {
    const id = world.submit({ ranks: 2 });
    world.fail(id, 0);
    world.fail(id, 1, cause);
    world.fail(id, 0);
    world.finish(id);
    expect([world.job(id).state, causes(id)]).toEqual([JobState.FAILED, [cause, Cause.EXIT_CODE]]);
  },
);

test("a batch script that exits 0 while its other node shuts down is no success", () => {
  const id = world.submit({ ranks: 2, spec: { slurm: { tasks: [1, 1], cpusPerTask: 1 } } });
  for (const cause of [Cause.EVICTED, Cause.CANCELLED]) {
    world.report(id, 0, { start: {}, exit: { exitCode: 0 } });
    world.fail(id, 1, cause);
  }
  expect([world.job(id).state, causes(id)]).toEqual([JobState.SUCCEEDED, [Cause.EVICTED, undefined]]);
});

test("each rank is told the hosts, and its place on its own node", () => {
  world.addNode("b", 2, { host: "b" });
  const id = world.submit({ ranks: 4 });
  world.report(id, 0, { start: {} });
  const nodes = world.nodesOf(id);
  const places = nodes.map((node, rank) => ({
    hosts: nodes.map((each) => (each === "b" ? "b" : "")),
    localRank: nodes.slice(0, rank).filter((each) => each === node).length,
    localSize: 2,
    nodes,
  }));
  expect(ordersForJobs(world.state, [id]).map(({ place }) => place)).toEqual(places.slice(1));
});

test("a preempted job that saves and exits 0 runs again", () => {
  const id = world.submit({ spec: { requeue: Requeue.ONCE_STOPPED } });
  world.steer({ jobIds: [id] }, preempt(""));
  world.report(id, 0, { start: {}, exit: { cause: Cause.CANCELLED, exitCode: 0 } });
  expect(causes(id)).toEqual([Cause.PREEMPTED, undefined]);
  expect(world.job(id).state).toBe(JobState.LEASED);
});

test("a node's faults use up no retry, but do not go on for ever", () => {
  const id = world.submit({ spec: { retries: 1 } });
  for (let count = 0; count < MAX_REQUEUES_AFTER_INTERRUPTION; count++) world.fail(id, 0, Cause.NODE_FAULT);
  world.fail(id);
  expect(world.job(id).state).toBe(JobState.LEASED);
  world.fail(id, 0, Cause.NODE_FAULT);
  expect(world.job(id).state).toBe(JobState.FAILED);
});

test("a job that requeues itself runs again however it then exits, and keeps its retry", () => {
  const id = world.submit({ spec: { retries: 1 } });
  for (const exit of [{ exitCode: 0 }, { cause: Cause.EXIT_CODE, exitCode: 1 }]) {
    world.steer({ jobIds: [id] }, requeue(""));
    world.report(id, 0, { start: {}, exit });
  }
  world.fail(id);
  expect(causes(id)).toEqual([Cause.REQUEUED, Cause.REQUEUED, Cause.EXIT_CODE, undefined]);
});

test("extend moves the limit of one job, now and for its later runs", () => {
  const [id, twin, waiting] = world.submitMany(3, { pod, spec: { resumes: 1 } });
  world.report(id, 0, { start: {} });
  world.steer({ jobIds: [id, waiting] }, extend(30, true, world.nowMs));
  expect(ordersForJobs(world.state, [id, twin])).toMatchObject([
    { kind: "deadline", deadlineSeconds: 90 },
    { kind: "start", deadlineSeconds: undefined },
  ]);
  leaveWarned(id);
  world.finish(twin);
  const starts = ordersForJobs(world.state, [id, waiting]).filter(({ kind }) => kind === "start");
  expect(starts).toMatchObject([{ deadlineSeconds: 90 }, { deadlineSeconds: 90 }]);
  expect(() => world.steer({ jobIds: [id] }, extend(80, false, world.nowMs))).toThrow(
    /longer limit, of 90 s/,
  );
  for (const each of [id, waiting]) world.finish(each);
  expect(world.state.jobs.shapes.size).toBe(0);
});

test.each([
  ["SIGHUP", JobState.SUCCEEDED],
  ["SIGTERM", JobState.CANCELLED],
  ["SIGUSR1", JobState.FAILED],
])("exit 0 after someone sent %s gives state %i", (name, state) => {
  const id = world.submit({ pod });
  world.report(id, 0, { start: {} });
  world.steer({ jobIds: [id] }, signal(name));
  world.finish(id);
  expect(world.job(id).state).toBe(state);
});

test.each([
  [{ pod: { warning: pod.warning } }, /warning: needs a time limit/],
  [{ pod: { ...pod, deadlineSeconds: 10 } }, /10 s ahead does not fit/],
  [{ pod: { ...pod, warning: { signal: "SIGKILL", secondsBefore: 1 } } }, /no program can handle/],
  [{ pod: { ...pod, warning: { signal: "usr1", secondsBefore: 1 } } }, /not the name of a signal/],
  [{ spec: { resumes: 1 } }, /resumes: needs a time limit/],
])("%j is refused", (job, message) => {
  expect(() => world.submit(job)).toThrow(message);
});

test("a grace period is at most an hour, or the queue's longest time, and 30 s passes anywhere", () => {
  world.putQueue("short", { maxTimeSeconds: 600 });
  world.putQueue("tiny", { maxTimeSeconds: 5 });
  for (const [queue, most, text] of [
    ["default", 3600, "is 1h"],
    ["short", 600, 'in queue "short" is 10m'],
    ["tiny", 30, 'in queue "tiny" is 30s'],
  ] as const) {
    world.submit({ queue, pod: { graceSeconds: most } });
    expect(() => world.submit({ queue, pod: { graceSeconds: most + 1 } })).toThrow(
      `graceSeconds: the longest grace period ${text}, not`,
    );
  }
});
