import { beforeEach, expect, test } from "vitest";
import { HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import { GPU } from "../../capacity/resources.js";
import { World } from "../testing/world.js";
import { explainWait } from "./explain.js";

let world: World;
beforeEach(() => {
  world = new World();
});

const explain = (id) => explainWait(world.state, id, world.nowMs);
const kinds = (id) => explain(id).holds.map(({ kind }) => kind);
const plan = (...jobs) => world.plan(jobs);

test("with no nodes, it says to start an agent", () => {
  expect(explain(world.submit()).summary).toBe("It waits: there are no nodes; start an agent.");
});

test("it counts the nodes that each filter rejects, with the amount asked for and the largest on offer", () => {
  world.addNode("small", 8, { labels: { gpu: "h100" }, resources: { [GPU]: "2" } });
  world.addNode("larger", 8, { labels: { gpu: "h100" }, resources: { [GPU]: "4" } });
  world.addNode("other", 8);
  const id = world.submit({ pod: { requests: { [GPU]: "8" }, nodeSelector: { gpu: "h100" } } });
  expect(kinds(id)).toEqual([HoldKind.NO_NODE]);
  expect(explain(id).rejections).toMatchObject([
    { filter: "size", nodes: 2, resource: GPU, asked: "8", largest: "4" },
    { filter: "selector", nodes: 1, message: "without the label gpu=h100" },
  ]);
});

test("it says what a gang that is too large asks for", () => {
  world.addNode("a", 2);
  expect(explain(world.submit({ ranks: 3 })).summary).toMatch(
    /even on 1 empty node; in all they ask for 3 cpu/,
  );
});

test("it gives the place in the queue, and the share that holds the job", () => {
  world.putQueue("other");
  world.addNode("a", 2);
  const ids = world.submitMany(5);
  world.submit({ queue: "other" });
  expect(explain(ids[0])).toBeUndefined();
  expect(explain(ids[3])).toMatchObject({ placeInQueue: 2, readyJobs: 3, share: 1, fairShare: 0.5 });
  expect(kinds(ids[3])).toEqual([HoldKind.NO_ROOM, HoldKind.FAIR_SHARE]);
});

test("it names a limit, a cordon, a dependency and a gang's missing members", () => {
  world.addNode("a", 8);
  world.putQueue("limited", { resourceLimits: { cpu: 0.25 } });
  world.putQueue("closed", { cordoned: true });
  const [running, limited] = world.submitMany(2, { queue: "limited", cpu: 2 });
  const others = world.submitAll([
    { queue: "closed" },
    { spec: { after: [{ on: { case: "jobId", value: running } }] } },
    { spec: { gang: { id: "g", size: 3 } } },
  ]);
  expect([limited, ...others].map((id) => explain(id).summary)).toEqual([
    'It waits: queue "limited" is limited to 25% of all cpu, which is 2; it holds 2, and the job asks for 2.',
    'It waits: queue "closed" is cordoned.',
    `It waits: job ${running} must succeed first.`,
    'It waits: only 1 of the 3 jobs of gang "g" have been submitted.',
  ]);
});

test("it says for whom free room is kept", () => {
  world.addNode("a", 2);
  const [, large, small] = world.submitAll([{}, { cpu: 2 }, {}]);
  expect(explain(large).summary).toMatch(/room is kept for it on 1 node/);
  expect(kinds(small)).toEqual([HoldKind.ROOM_CLAIMED]);
});

test("a dry run counts its own earlier jobs, changes nothing, and agrees with the real thing", () => {
  world.addNode("a", 2);
  world.addNode("b", 2);
  const jobs = [{ cpu: 2 }, { cpu: 2 }, { cpu: 2 }];
  const planned = plan(...jobs).map(({ placement }) => placement.map(({ name }) => name));
  expect(planned).toEqual([["a"], ["b"], []]);
  expect(world.replayed().jobs.queues.get("default").held).toEqual(
    world.state.jobs.queues.get("default").held,
  );
  expect(world.submitAll(jobs).map((id) => world.nodesOf(id))).toEqual(planned);
});

test("a dry run refuses what a submission would", () => {
  expect(() => plan({ queue: "nope" })).toThrow(/queue "nope" does not exist/);
});

test("a dry run says what it would preempt, and stops nothing", () => {
  world.addNode("a", 4);
  const low = world.submitMany(4, { spec: { priorityClass: "low" } });
  const summaries = (...jobs) => plan(...jobs).map(({ summary }) => summary);
  expect(summaries({ cpu: 3 }, { cpu: 3 })).toEqual([
    "It would preempt 3 jobs, and then start on local/a.",
    expect.stringMatching(/^It would wait: no node has room/),
  ]);
  expect(plan({ cpu: 1 })).toMatchObject([
    { nodeCount: 0, details: [`It would preempt job ${low[3]} of admin, in class low.`] },
  ]);
  for (const job of [{ cpu: 5 }, { spec: { priorityClass: "low" } }])
    expect(summaries(job)[0]).toMatch(/^It would wait: /);
  world.confirmStops();
  expect(world.placed()).toEqual(low);

  const real = world.submit({ cpu: 3 });
  world.confirmStops();
  expect(world.placed()).toEqual([low[0], real]);
});
