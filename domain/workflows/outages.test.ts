import fc from "fast-check";
import { expect, test } from "vitest";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { GPU } from "../capacity/resources.js";
import { record } from "../decision.js";
import { enforceIdleLimit } from "../jobs/idle.js";
import { setDraining } from "./drain.js";
import { explainWait } from "./explaining/explain.js";
import { endOutages, SET_ASIDE_MS } from "./outages.js";
import { checkJobs } from "./testing/check-jobs.js";
import { ADMIN, World } from "./testing/world.js";

const gpuJob = (retries = 0, gpus = 1) => ({
  pod: { requests: { cpu: "1", [GPU]: `${gpus}` } },
  spec: { retries },
});

function lab(gpus) {
  const world = new World();
  for (const name of ["a", "b"]) {
    const devices = Array.from({ length: gpus }, (_, at) => ({
      id: name + at,
      index: `${at}`,
      resource: GPU,
    }));
    world.addNode(name, 4, { resources: { [GPU]: `${gpus}` }, devices });
  }
  return world;
}

const podOf = (world, id) => world.state.jobs.byId.get(id).run.pods[0];
const outages = (world) =>
  [...world.state.capacity.outages].flatMap(([node, each]) => [...each.keys()].map((id) => id || node));

/** A run that fails takes `failMs`, and one that succeeds 10 s. */
function play(world, ids, fails, failMs = 100) {
  const ends = new Map();
  for (let placed = world.placed(); placed.length > 0; placed = world.placed()) {
    const pods = placed.map((id) => podOf(world, id));
    const held = pods.flatMap(({ devices }) => devices ?? []);
    expect(new Set(held).size).toBe(held.length);
    for (const pod of pods.filter((each) => !ends.has(each))) {
      const failing = fails(
        pod.devices?.[0] ?? pod.node.name,
        ids.indexOf(pod.jobId),
        world.job(pod.jobId).runs.length,
      );
      ends.set(pod, { failing, atMs: world.nowMs + (failing ? failMs : 10_000) });
      world.report(pod.jobId, 0, { start: {} });
    }
    const [next] = pods.sort((a, b) => ends.get(a).atMs - ends.get(b).atMs);
    world.nowMs = ends.get(next).atMs;
    if (ends.get(next).failing) world.fail(next.jobId);
    else world.finish(next.jobId);
    checkJobs(world.state);
  }
  expect(world.state.jobs.byId.size).toBe(0);
  return ids.filter((id) => world.job(id).state === JobState.SUCCEEDED).length;
}

test.each([
  [1, "a0", 100],
  [1, "b0", 9_000],
  [2, "a1", 100],
  [4, "b3", 3_000],
])(
  "with %d GPUs a node, %s fails every job: all trials succeed, and it is set aside",
  (gpus, bad, failMs) => {
    const world = lab(gpus);
    expect(play(world, world.submitMany(40, gpuJob(2)), (site) => site === bad, failMs)).toBe(40);
    expect(outages(world)).toEqual([bad]);
    expect(world.replayed().capacity.total.get(GPU)).toBe(BigInt(2 * gpus - 1) * 1000n);
    world.nowMs += SET_ASIDE_MS;
    world.run(({ capacity }, { nowMs }) => record(endOutages(capacity, nowMs).events));
    expect([outages(world), world.state.capacity.total.get(GPU)]).toEqual([[], BigInt(2 * gpus) * 1000n]);
  },
);

test("a GPU is set aside also if each pod's start and exit come in one report", () => {
  const world = lab(1);
  world.submitMany(40, gpuJob());
  for (let placed = world.placed(); placed.length > 0; placed = world.placed())
    for (const id of placed) podOf(world, id).devices[0] === "a0" ? world.fail(id) : world.finish(id);
  expect(outages(world)).toEqual(["a0"]);
});

test("a node that fails every job is set aside by its jobs' siblings, until it is undrained", () => {
  const world = lab(0);
  play(world, world.submitMany(60, { cpu: 4 }), (site) => site === "a", 5_000);
  expect(outages(world)).toEqual(["local/a"]);
  expect(world.nodesOf(world.submit({ cpu: 4 }))).toEqual(["b"]);
  const node = { cluster: "local", name: "a" };
  world.run((state) => setDraining(state, ADMIN, { node, draining: false, reason: "", evict: false }));
  expect(world.nodesOf(world.submit({ cpu: 4 }))).toEqual(["a"]);
});

test("a program's own crashes set nothing aside", () => {
  const crashes = fc.oneof(
    fc.constant(() => true),
    fc.constant((_, attempt) => attempt === 1),
    fc.tuple(fc.nat(8), fc.nat(30)).map(
      ([from, to]) =>
        (trial) =>
          trial >= from && trial < to,
    ),
    fc
      .array(fc.boolean(), { minLength: 90, maxLength: 90 })
      .map((coins) => (trial, attempt) => coins[3 * trial + attempt - 1]),
  );
  const property = fc.property(crashes, fc.nat(2), fc.integer({ min: 1, max: 3 }), (crash, retries, gpus) => {
    const world = lab(gpus);
    play(world, world.submitMany(30, gpuJob(retries)), (_, trial, attempt) => crash(trial, attempt));
    expect(world.events.filter(({ area }) => area.value.kind.case === "outageSet")).toEqual([]);
  });
  fc.assert(property, { seed: 20, numRuns: 60 });
});

test("while a drained GPU is still held, the node's others work on", () => {
  const world = lab(2);
  const [holder] = world.submitAll([gpuJob(), gpuJob(0, 2)]);
  const { node, devices } = podOf(world, holder);
  const drain = (gpu, draining) =>
    world.run((state) =>
      setDraining(state, ADMIN, {
        node: { cluster: "local", name: node.name },
        draining,
        reason: "",
        evict: false,
        gpu,
      }),
    );
  drain("0", true);
  const [beside, waiting] = world.submitMany(2, gpuJob());
  world.finish(holder);
  expect([podOf(world, beside).devices, world.nodesOf(waiting)]).toEqual([[`${node.name}1`], []]);
  drain(devices[0], false);
  expect(podOf(world, waiting).devices).toEqual(devices);
  expect(() => drain("7", true)).toThrow('no GPU "7": it has 0, 1');
});

test("a job that drained GPUs keep waiting is told that they are out of service", () => {
  const world = lab(2);
  for (const [name, gpu] of [
    ["a", "0"],
    ["a", "1"],
    ["b", "0"],
  ]) {
    const request = { node: { cluster: "local", name }, draining: true, reason: "", evict: false, gpu };
    world.run((state) => setDraining(state, ADMIN, request));
  }
  const why = (job) => explainWait(world.state, world.submit(job), world.nowMs).summary;
  expect(why(gpuJob(0, 2))).toContain("the largest has 1, with 3 GPUs out of service");
  expect(why({ ...gpuJob(), ranks: 2 })).toContain("1 empty node, with 3 GPUs out of service");
  expect(why({ cpu: 9 })).toMatch(/too little cpu: it asks for 9, and the largest has 4\)/);
});

test("a gang is warned once all its GPUs are idle, and stopped only after its notice", () => {
  const world = lab(1);
  world.putQueue("strict", { idleGpuSeconds: 3600 });
  const id = world.submit({ ...gpuJob(3), ranks: 2, queue: "strict" });
  const sample = (laterMs, ...idle) => {
    world.nowMs += laterMs;
    const uses = idle.map((idleSeconds) => ({ idleSeconds }));
    world.run(({ jobs }, { nowMs }) => record(enforceIdleLimit(jobs.byId.get(id), uses, nowMs)));
    return [!!world.job(id).runs[0].idleWarning, world.job(id).state === JobState.STOPPING];
  };
  expect(sample(0, 9000, 0)).toEqual([false, false]);
  expect(sample(0, 9000, 9000)).toEqual([true, false]);
  expect(sample(899_000, 9899, 9899)).toEqual([true, false]);
  expect(sample(1_000, 9900, 9900)).toEqual([true, true]);
  world.confirmStops();
  expect(world.job(id)).toMatchObject({ state: JobState.FAILED, failure: { cause: Cause.IDLE } });
});

test("a job's share of the memory does not grow as its node's GPUs fail", () => {
  const world = new World();
  const devices = ["", "lost"].map((fault, at) => ({ id: `g${at}`, index: `${at}`, resource: GPU, fault }));
  world.addNode("a", 4, { resources: { [GPU]: "2", memory: "16Gi" }, devices });
  const ids = [world.submit({ pod: { requests: { cpu: "1" } } }), world.submit(gpuJob())];
  expect(world.placed()).toEqual(ids);
});

test("a batch script that takes all of a node's GPUs does not wait for its CPU jobs", () => {
  const world = new World();
  world.addNode("a", 8, { resources: { [GPU]: "2", memory: "8Gi" } });
  const spec = { slurm: { tasks: [1], cpusPerTask: 1 } };
  const ids = [{ cpu: "1" }, { cpu: "1", [GPU]: "2" }].map((requests) =>
    world.submit({ pod: { requests }, spec }),
  );
  expect(world.placed()).toEqual(ids);
});
