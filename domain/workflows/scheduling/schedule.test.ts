import { beforeEach, describe, expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { formatResources, GPU } from "../../capacity/resources.js";
import { USAGE_HALF_LIFE_MS } from "../../jobs/accounts.js";
import { setPriorityClass } from "../../jobs/queues.js";
import { cancel } from "../../jobs/steer.js";
import { setDraining } from "../drain.js";
import { explainWait } from "../explaining/explain.js";
import { ADMIN, World } from "../testing/world.js";

let world: World;
beforeEach(() => {
  world = new World();
  world.putQueue("red");
  world.putQueue("blue");
});

const inClass = (priorityClass, spec = {}) => ({ spec: { priorityClass, ...spec } });
const stopping = () => world.placed().filter((id) => world.job(id).state === JobState.STOPPING);

describe("placement", () => {
  test("shares are of each queue's dominant resource", () => {
    // The example of Ghodsi et al., "Dominant Resource Fairness" (2011).
    world.submitMany(9, { queue: "red", pod: { requests: { cpu: "1", memory: "4G" } } });
    world.submitMany(9, { queue: "blue", pod: { requests: { cpu: "3", memory: "1G" } } });
    world.addNode("a", 9, { resources: { memory: "18G" } });
    expect([world.placed("red").length, world.placed("blue").length]).toEqual([3, 2]);
  });

  test("a job that fits no node holds up neither its queue nor its array", () => {
    world.addNode("a", 2);
    const array = (index) => ({ array: { id: "sweep", index, maxRunning: 1 } });
    const ids = world.submitAll([{ cpu: 64 }, {}, { cpu: 64, spec: array(0) }, { spec: array(1) }]);
    expect(world.placed()).toEqual([ids[1], ids[3]]);
  });

  test("jobs without GPUs fill the nodes without GPUs first", () => {
    world.addNode("gpu", 2, { resources: { [GPU]: "8" } });
    world.addNode("plain", 2);
    expect(world.submitMany(3).flatMap((id) => world.nodesOf(id))).toEqual(["plain", "plain", "gpu"]);
  });

  const term = (key, operator, ...values) => ({
    nodeAffinity: [{ requirements: [{ key, operator, values }] }],
  });
  test.each([
    [{ nodeSelector: { zone: "b" } }, "b"],
    [{ nodeSelector: { "kubernetes.io/hostname": "b" } }, "b"],
    [{ nodeSelector: { zone: "c" } }, undefined],
    [term("zone", "NotIn", "a"), "b"],
    [term("rack", "Exists"), "b"],
    [term("rack", "DoesNotExist"), "a"],
    [term("rack", "Gt", "9"), "b"],
    [term("rack", "Lt", "9"), undefined],
    [{ tolerations: [{ key: "spot", value: "yes" }] }, "tainted"],
    [{ tolerations: [{ key: "spot", value: "no" }] }, "a"],
    [{ tolerations: [{ anyValue: true }] }, "tainted"],
  ])("%j goes to node %s", (pod, node) => {
    world.addNode("tainted", 1, { taints: [{ key: "spot", value: "yes", effect: "NoSchedule" }] });
    world.addNode("a", 1, { labels: { zone: "a" } });
    world.addNode("b", 1, { labels: { zone: "b", rack: "10" } });
    expect(world.nodesOf(world.submit({ pod }))[0]).toBe(node);
  });

  test("a gang stays in one cluster, and within one value of its uniformity label", () => {
    world.addNode("east", 1, { labels: { zone: "a" } }, "other");
    world.addNode("a", 1, { labels: { zone: "a" } });
    world.addNode("b", 1, { labels: { zone: "b" } });
    const members = world.submitMany(2, { spec: { gang: { id: "g", size: 2, uniformityLabel: "zone" } } });
    expect(world.placed()).toEqual([]);
    world.addNode("b2", 1, { labels: { zone: "b" } });
    expect(members.flatMap((id) => world.nodesOf(id))).toEqual(["b", "b2"]);
  });

  test("unlike pods are packed where first fit would fail", () => {
    world.addNode("a", 5);
    world.addNode("b", 4);
    const containers = [{ name: "main", command: ["true"] }];
    const pods = ["4", "3", "2"].map((cpu) => ({ containers, requests: { cpu } }));
    expect(world.nodesOf(world.submit({ spec: { pods } }))).toEqual(["b", "a", "a"]);
  });

  test("a limit on a class holds only that class", () => {
    world.putQueue("red", { classLimits: { low: { fractions: { cpu: 0.25 } } } });
    world.addNode("a", 4);
    world.submitMany(4, { queue: "red", ...inClass("low") });
    expect(world.placed()).toHaveLength(1);
    world.submitMany(3, { queue: "red" });
    expect(world.placed()).toHaveLength(4);
  });
});

describe("room that is kept", () => {
  test("others use only what the waiting job would leave, and get it back when it is cancelled", () => {
    world.addNode("a", 4);
    const running = world.submit({ cpu: 2 });
    const large = world.submit({ cpu: 3 });
    const [first, second] = world.submitMany(2);
    expect(world.placed()).toEqual([running, first]);
    world.steer({ jobIds: [large] }, cancel(""));
    expect(world.placed()).toEqual([running, first, second]);
  });

  test("the waiting job starts as soon as enough pods have ended, whichever they are", () => {
    world.addNode("a", 8);
    const running = world.submitMany(4, { queue: "red", cpu: 2 });
    const large = world.submit({ queue: "blue", cpu: 4 });
    world.submitMany(3, { queue: "red", cpu: 2 });
    world.finish(running[3]);
    expect(world.placed()).toEqual(running.slice(0, 3));
    world.finish(running[1]);
    expect(world.placed()).toEqual([running[0], running[2], large]);
  });

  test("a job that may preempt does not take it", () => {
    world.addNode("a", 4);
    world.addNode("b", 1);
    const [running, low] = world.submitAll([
      { cpu: 2 },
      { pod: { nodeSelector: { "kubernetes.io/hostname": "b" } }, ...inClass("low") },
    ]);
    world.submit({ cpu: 4 });
    world.submitMany(2);
    expect([world.placed(), stopping()]).toEqual([[running, low], [low]]);
  });

  test("it is given up when its node drains", () => {
    world.addNode("a", 2);
    world.addNode("b", 2);
    world.submit();
    world.submit({ ranks: 2, cpu: 2 });
    const small = world.submit();
    expect(world.placed()).not.toContain(small);
    const node = { cluster: "local", name: "a" };
    world.run((state) => setDraining(state, ADMIN, { node, draining: true, reason: "", evict: false }));
    expect(world.nodesOf(small)).toEqual(["b"]);
  });
});

describe("what a pod holds", () => {
  const gpus = (count) => ({ pod: { requests: { cpu: "1", [GPU]: String(count) } } });
  const heldBy = (id) => formatResources(world.state.jobs.byId.get(id).run.pods[0].requests);

  test("small jobs share a node, and leave whole ones free", () => {
    for (const name of ["a", "b"]) world.addNode(name, 8, { resources: { [GPU]: "4" } });
    const [first, second] = world.submitAll([gpus(4), gpus(1)]);
    world.finish(first);
    expect(world.nodesOf(world.submit(gpus(1)))).toEqual(world.nodesOf(second));
  });

  test("with no memory of its own it holds a share, by CPUs or GPUs, and waits where that is taken", () => {
    world.addNode("a", 8, { resources: { memory: "64Gi", [GPU]: "4" } });
    const ids = world.submitAll([{}, gpus(2), { pod: { requests: { cpu: "1", memory: "24Gi" } } }, {}]);
    expect(ids.slice(0, 2).map((id) => heldBy(id).memory)).toEqual(["8Gi", "32Gi"]);
    expect(world.placed()).toEqual(ids.slice(0, 3));
  });

  test("an exclusive pod holds its whole node, and a node takes no more pods than it says", () => {
    world.addNode("a", 4, { maxPods: 2 });
    const [first, second] = world.submitMany(3, { pod: { requests: {} } });
    expect(world.placed()).toEqual([first, second]);
    const exclusive = world.submit({ pod: { exclusive: true } });
    while (!world.placed().includes(exclusive)) world.finish(world.placed()[0]);
    expect([world.placed(), heldBy(exclusive)]).toEqual([[exclusive], { cpu: "4" }]);
  });

  test("a retry prefers another node, and makes do with the same", () => {
    for (const name of ["a", "b"]) world.addNode(name, 1);
    const id = world.submit({ spec: { retries: 2 } });
    const nextNode = () => world.fail(id) ?? world.nodesOf(id)[0];
    expect([nextNode(), nextNode()]).toEqual(["b", "a"]);
  });
});

describe("sharing between people", () => {
  const as = (user) => ({ ...ADMIN, user });

  test("another's only job goes before a flood, whatever the flood's priority", () => {
    world.addNode("a", 1);
    const [first] = world.submitAll(Array(300).fill({ priority: -1e6 }), as("bob"));
    const [only] = world.submitAll([{}], as("ada"));
    world.nowMs += 1000;
    world.finish(first);
    expect(world.placed()).toEqual([only]);
  });

  test("past usage is halved every week", () => {
    world.addNode("a", 1);
    const id = world.submit();
    world.nowMs += USAGE_HALF_LIFE_MS;
    world.finish(id);
    world.nowMs += USAGE_HALF_LIFE_MS;
    expect(explainWait(world.state, world.submit({ cpu: 2 }), world.nowMs)).toMatchObject({
      usage: 0.25,
      ownerUsage: 0.25,
    });
  });

  test("a waiting gang lends its room to a short job, and to one that it can preempt", () => {
    world.addNode("a", 6);
    const running = world.submit();
    const gang = world.submit({ ranks: 6 });
    const [, short, low] = world.submitAll([{}, { pod: { deadlineSeconds: 60 } }, inClass("low")]);
    expect(world.placed()).toEqual([running, short, low]);
    for (const id of [running, short]) world.finish(id);
    world.confirmStops();
    expect(world.placed()).toEqual([gang]);
  });

  test("the lowest class on any node is preempted, also behind many jobs that cannot be placed", () => {
    world.run(() => setPriorityClass(ADMIN, { name: "middle", priority: 500, preemptible: true }));
    for (const name of ["a", "b"]) world.addNode(name, 2);
    const [, low] = world.submitAll([inClass("middle"), inClass("low")].map((job) => ({ ...job, cpu: 2 })));
    world.submitAll([...Array.from({ length: 100 }, (_, index) => ({ cpu: 3 + index })), {}]);
    expect(stopping()).toEqual([low]);
  });
});

describe("preemption", () => {
  beforeEach(() => world.addNode("a", 4));

  test("a higher class stops as few as it needs, the newest first, and starts once they have exited", () => {
    const low = world.submitMany(4, inClass("low"));
    const urgent = world.submit({ cpu: 2 });
    expect(stopping()).toEqual(low.slice(2));
    const later = world.submit(inClass("low"));
    world.finish(low[3]);
    expect(world.placed()).toEqual(low.slice(0, 3));
    world.confirmStops();
    expect(world.placed()).toEqual([low[0], low[1], urgent]);
    expect(world.job(later).state).toBe(JobState.QUEUED);
    expect(world.job(low[3]).failure).toMatchObject({
      cause: Cause.PREEMPTED,
      message: "preempted for a job of queue default in the higher priority class default",
    });
  });

  test("a queue is brought back to its fair share and no further", () => {
    world.submitMany(4, { queue: "red", ...inClass("preemptible", { requeue: Requeue.ALWAYS }) });
    world.submitMany(4, { queue: "blue", ...inClass("preemptible") });
    const [victim] = stopping();
    world.confirmStops();
    expect([world.placed("red").length, world.placed("blue").length]).toEqual([2, 2]);
    expect(world.job(victim).runs[0].failure.message).toMatch(/queue red was above its fair share/);
    expect(world.job(victim).state).toBe(JobState.QUEUED);
  });

  test("one preemptible job that holds everything gives way to a smaller one", () => {
    const hog = world.submit({ queue: "red", cpu: 4, ...inClass("preemptible") });
    world.submit({ queue: "blue" });
    expect(stopping()).toEqual([hog]);
  });

  test("nothing is stopped in the default class, or when stopping would not make room", () => {
    world.submitMany(3, { queue: "red" });
    world.submit({ queue: "red", ...inClass("low") });
    world.submit({ queue: "blue", cpu: 2 });
    expect(stopping()).toEqual([]);
  });

  test("a gang is preempted whole", () => {
    const members = world.submitMany(2, { cpu: 2, ...inClass("low", { gang: { id: "g", size: 2 } }) });
    world.submit();
    expect(stopping()).toEqual(members);
  });
});
