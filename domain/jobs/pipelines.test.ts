import { beforeEach, expect, test } from "vitest";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { setDraining } from "../workflows/drain.js";
import { ADMIN, World } from "../workflows/testing/world.js";
import { admitAtOnce } from "./admission.js";
import { vetRetry } from "./retry.js";
import { cancel } from "./steer.js";

let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 8);
});

const afterJob = (value) => ({ after: [{ on: { case: "jobId", value } }] });
const afterSet = (name, owner = "") => ({
  after: [{ on: { case: "jobSet", value: { queue: "default", name, owner } } }],
});
const array = (count, maxRunning, spec = {}) =>
  world.submitAll(
    Array.from({ length: count }, (_, index) => ({
      jobSet: "sweep",
      spec: { array: { id: "trials", index, maxRunning }, ...spec },
    })),
  );

function retry(ids, caller = ADMIN) {
  const retried = ids.map((id) => ({
    ...{ id, priority: 0, attempts: world.job(id).runs.length },
    submitted: world.eventsOf(id)[0].area.value.kind.value,
  }));
  return world.run(
    ({ jobs }, context) => admitAtOnce(jobs, vetRetry(jobs, context, retried), () => []),
    caller,
  );
}

test("a pipeline runs in order, and its array never passes its limit", () => {
  const prepare = world.submit();
  const trials = array(5, 2, afterJob(prepare));
  const summary = world.submit({ spec: afterSet("sweep") });
  expect(world.placed()).toEqual([prepare]);
  world.finish(prepare);
  for (const [index, id] of trials.entries()) {
    expect(world.placed()).toEqual(trials.slice(index, index + 2));
    world.finish(id);
  }
  expect(world.placed()).toEqual([summary]);
});

test("a failure cancels the whole chain behind it, each with its reason", () => {
  const first = world.submit();
  const second = world.submit({ spec: afterJob(first) });
  const third = world.submit({ spec: afterJob(second) });
  world.fail(first);
  expect([second, third].map((id) => world.job(id))).toMatchObject([
    { state: JobState.CANCELLED, failure: { message: `it depends on job ${first}, which failed` } },
    { state: JobState.CANCELLED, failure: { message: `it depends on job ${second}, which was cancelled` } },
  ]);
});

test("a job waits for what its set held when it was submitted, and not for its own array", () => {
  const early = world.submit({ jobSet: "sweep" });
  const trials = array(2, 0, afterSet("sweep"));
  const late = world.submit({ jobSet: "sweep" });
  world.fail(late);
  world.finish(early);
  expect(world.placed()).toEqual(trials);
});

test("a job that waits for one owner's part of a set is neither held nor cancelled by the rest", () => {
  const [slow, failing] = world.submitMany(2, { jobSet: "sweep" });
  const [own] = world.submitAll([{ jobSet: "sweep" }], { user: "bo", groups: [], role: "user" });
  const afterAll = world.submit({ spec: afterSet("sweep") });
  const afterOwn = world.submit({ spec: afterSet("sweep", "bo") });
  world.fail(failing);
  expect([world.placed(), world.job(afterAll).state]).toEqual([[slow, own], JobState.CANCELLED]);
  world.finish(own);
  expect(world.placed()).toEqual([slow, afterOwn]);
});

test("a cancelled job does not come back when what it waited for succeeds", () => {
  const first = world.submit();
  const second = world.submit({ spec: afterJob(first) });
  world.steer({ jobIds: [second] }, cancel(""));
  world.finish(first);
  expect([world.placed(), world.job(second).state]).toEqual([[], JobState.CANCELLED]);
});

test("a retry keeps the job's id and its earlier runs, and happens once", () => {
  const id = world.submit();
  world.fail(id);
  expect([retry([id]), retry([id])]).toEqual([[id], []]);
  world.finish(id);
  expect(world.job(id).state).toBe(JobState.SUCCEEDED);
  expect(world.job(id).runs.map(({ attempt }) => attempt)).toEqual([1, 2]);
});

test("a gang of jobs is retried whole or not at all", () => {
  const members = world.submitMany(2, { spec: { gang: { id: "g", size: 2 } } });
  world.fail(members[0]);
  world.confirmStops();
  expect(() => retry([members[0]])).toThrow(/can only run again whole/);
  expect(retry(members)).toEqual(world.placed());
});

test.each([false, true])("a drain with evict %s", (evict) => {
  const running = world.submit();
  const drain = { node: { cluster: "local", name: "a" }, reason: "new fans", evict };
  world.run((state) => setDraining(state, ADMIN, { ...drain, draining: true }));
  const waiting = world.submit();
  world.confirmStops();
  expect(world.placed()).toEqual(evict ? [] : [running]);
  expect(world.job(running).runs[0].failure?.cause).toBe(evict ? Cause.EVICTED : undefined);
  world.run((state) => setDraining(state, ADMIN, { ...drain, draining: false }));
  expect(world.placed()).toEqual([running, waiting]);
});
