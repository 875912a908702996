import { expect, test } from "vitest";
import { record } from "../decision.js";
import { newJob, World } from "../workflows/testing/world.js";
import { jobEvent } from "./events.js";
import { submitJobs } from "./submit.js";

const [ada, bo] = ["ada", "bo"].map((user) => ({ user, groups: [], role: "user" }) as const);

/** As 0.1.0 stored it. */
function storeOld(world: World, id: string, owner: string, options, retryKey = "") {
  const value = { queue: "default", jobSet: "default", owner, spec: newJob(options).spec };
  world.run(() => record([jobEvent(id, { case: "jobSubmitted", value }, retryKey)]));
}

test("a key that 0.1.0 stored stops its owner's duplicate, whatever the umask, and nobody else's job", () => {
  const world = new World();
  storeOld(world, "old", "ada", {}, "job\0default\0lr");
  expect(world.submitAll([{ clientId: "lr", pod: { umask: 0o22 } }], ada)).toEqual(["old"]);
  const [own] = world.submitAll([{ clientId: "lr", cpu: 2 }], bo);
  expect(own).not.toBe("old");
  expect(world.submitAll([{ clientId: "lr", cpu: 2 }], bo)).toEqual([own]);
  expect(() => world.submitAll([{ clientId: "lr", cpu: 2 }], ada)).toThrow(
    /your job old, which has another spec/,
  );
});

test("specs are compared within a request, with {JobId} filled in and labels in any order", () => {
  const world = new World();
  const labelled = (labels) => ({ clientId: "c", spec: { labels } });
  const [id, twin] = world.submitAll([labelled({ a: "{JobId}", b: "" }), labelled({ b: "", a: "{JobId}" })]);
  expect(twin).toBe(id);
  expect(() => world.submitAll([{ clientId: "d" }, { clientId: "d", cpu: 2 }])).toThrow(
    /jobs\[1\].clientId: .*an earlier job of this request/,
  );
});

test.each([
  [{ jobSet: "second" }, 'the job set "first"'],
  [{ priority: 5 }, "the priority 0"],
])("a client id with %o changed is refused, unless the door ignores changes", (change, earlier) => {
  const world = new World();
  const job = { clientId: "c", jobSet: "first" };
  const id = world.submit(job);
  const changed = { ...job, ...change };
  expect(() => world.submit(changed)).toThrow(`your job ${id}, which has another spec (${earlier})`);
  expect(() => new World().submitAll([job, changed])).toThrow("an earlier job of this request");
  const submission = { jobs: [newJob(changed)], ignoresChanges: true };
  expect(world.run(({ jobs }, context) => submitJobs(jobs, context, submission))).toMatchObject([
    { jobId: id, duplicate: true },
  ]);
});

test("a change of the queue's default time limit is no change of the spec", () => {
  const world = new World();
  world.putQueue("lab", { defaultTimeSeconds: 60 });
  const job = { queue: "lab", clientId: "c" };
  const id = world.submit(job);
  world.putQueue("lab", { defaultTimeSeconds: 120 });
  expect(world.submit(job)).toBe(id);
  expect(() => world.submit({ ...job, pod: { deadlineSeconds: 5 } })).toThrow(/another spec/);
});

test("gangs that 0.1.0 stored keep their members, and an incomplete one takes only its owner's", () => {
  const world = new World();
  world.addNode("a", 8);
  const inGang = (id) => ({ spec: { gang: { id, size: 2 } } });
  storeOld(world, "joined-1", "ada", inGang("joined"));
  storeOld(world, "joined-2", "bo", inGang("joined"));
  storeOld(world, "half", "ada", inGang("half"));
  world.submitAll([inGang("half")], bo);
  const [rest] = world.submitAll([inGang("half")], ada);
  expect(world.placed()).toEqual(["joined-1", "joined-2", "half", rest]);
});
