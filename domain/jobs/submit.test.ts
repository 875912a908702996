import { expect, test } from "vitest";
import { World } from "../workflows/testing/world.js";
import { deleteQueue } from "./queues.js";

test("a client id gives the first job's id again: in one request, in a later one, and after the job has ended", () => {
  const world = new World();
  world.addNode("a", 1);
  world.putQueue("other");
  const [first, twin] = world.submitMany(2, { clientId: "c" });
  world.finish(first);
  expect([twin, world.submit({ clientId: "c" })]).toEqual([first, first]);
  expect(() => world.submit({ clientId: "c", jobSet: "elsewhere" })).toThrow(first);
  expect(world.submit({ clientId: "c", queue: "other" })).not.toBe(first);
});

const container = (fields) => ({ pod: { containers: [{ name: "main", command: ["true"], ...fields }] } });

test.each([
  [{ queue: "nope" }, 'jobs[1].queue: queue "nope" does not exist'],
  [{ priority: Number.NaN }, "jobs[1].priority: NaN is not a number"],
  [{ jobSet: "a\nb" }, 'jobs[1].jobSet: "a\\nb" has a control character'],
  [{ ranks: 0 }, "jobs[1].spec.pods: a job needs at least one pod"],
  [container({ name: "" }), "jobs[1].spec.pods[0].containers[0].name: is required"],
  [container({ args: ["a\0"] }), "containers[0].args: has a NUL character"],
  [container({ env: [{ name: "A=B" }] }), 'env[0].name: "A=B" is not a variable'],
  [{ pod: { requests: { memory: "64MB" } } }, 'requests.memory: "64MB" is not a quantity'],
  [{ spec: { priorityClass: "vip" } }, 'priorityClass: "vip" is not one of default'],
  [{ spec: { gang: { id: "g", size: 2 }, retries: 1 } }, "a gang of several jobs runs once"],
])("%j is refused by field and cause, and nothing of its request is stored", (bad, message) => {
  const world = new World();
  const before = world.events.length;
  expect(() => world.submitAll([{}, bad])).toThrow(message);
  expect(world.events).toHaveLength(before);
});

test("members of a gang must agree on its size", () => {
  const members = [2, 3].map((size) => ({ spec: { gang: { id: "g", size } } }));
  expect(() => new World().submitAll(members)).toThrow(/has size 2.* but this job has size 3/);
});

test("{JobId} in a label becomes the job's id", () => {
  const world = new World();
  const id = world.submit({ spec: { labels: { out: "runs/{JobId}" } } });
  expect(world.job(id).spec?.labels).toEqual({ out: `runs/${id}` });
});

test("a queue with unfinished jobs cannot be deleted", () => {
  const world = new World();
  world.submit();
  expect(() => world.run(({ jobs }, { caller }) => deleteQueue(jobs, caller, "default"))).toThrow(
    "has 1 unfinished job",
  );
});
