import fc from "fast-check";
import { expect, test } from "vitest";
import { HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { amountOf } from "../../capacity/resources.js";
import { record } from "../../decision.js";
import { kindOf } from "../../entry.js";
import { beginDue, RELEASE } from "../../jobs/holding.js";
import { cancel, reprioritize } from "../../jobs/steer.js";
import { Refusal } from "../../refusal.js";
import { setDraining } from "../drain.js";
import { explainWait } from "../explaining/explain.js";
import { createState, evolve } from "../state.js";
import { Random } from "../testing/area.js";
import { checkJobs } from "../testing/check-jobs.js";
import { JOB_SETS, JOBS, NODES, QUEUES, reportNode } from "../testing/random-jobs.js";
import { ADMIN, World } from "../testing/world.js";

const numRuns = Number(process.env.MUSTER_TEST_RUNS ?? 60);
const scripts = fc.record({ seed: fc.noShrink(fc.nat()), steps: fc.nat(150) });

function play({ seed, steps }, afterEach = (_: World) => {}) {
  const [world, random] = [new World(), new Random(seed)];
  for (let step = 0; step < steps; step++) {
    try {
      world.run((state, context) => JOBS.command(state, context, random));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
    afterEach(world);
  }
  return world;
}

/** The state's values in the order of a walk, since deep equality takes for ever on its cycles. */
function flatten(value, seen = new Map()) {
  if (typeof value !== "object" || value === null) return [value];
  if ("$typeName" in value)
    return [JSON.stringify(value, (_, each) => (typeof each === "bigint" ? `${each}` : each))];
  if (seen.has(value)) return [`#${seen.get(value)}`];
  seen.set(value, seen.size);
  const parts = Symbol.iterator in value ? [...value] : Object.entries(value);
  return parts.flatMap((part) => flatten(part, seen));
}

const forAllScripts = (check) => fc.assert(fc.property(scripts, check), { numRuns });

test("no node is overcommitted, no gang is partly placed, and the totals agree", () => {
  let placed = 0;
  forAllScripts((script) => {
    placed += play(script, ({ state }) => checkJobs(state)).placed().length;
  });
  expect(placed).toBeGreaterThan(numRuns);
});

test("a replay of the events gives the same state", () => {
  forAllScripts((script) => {
    const world = play(script);
    expect(flatten(world.replayed())).toEqual(flatten(world.state));
  });
});

test("no lease takes a queue past its limit, or starts a job of a cordoned queue", () => {
  forAllScripts((script) => {
    const state = createState();
    for (const event of play(script).events) {
      evolve(state, event);
      if (event.area.value.kind.case !== "runLeased") continue;
      const { config, held } = state.jobs.byId.get(event.area.value.jobId).set.queue;
      const allowed = Number(amountOf(state.capacity.total, "cpu")) * (config.resourceLimits.cpu ?? 1);
      expect(Number(amountOf(held, "cpu"))).toBeLessThanOrEqual(allowed);
      expect(config.cordoned).toBe(false);
    }
  });
});

test("a job that is left waiting always has a reason", () => {
  forAllScripts((script) => {
    const { state, nowMs } = play(script);
    for (const { id, run } of state.jobs.byId.values())
      if (!run) expect(explainWait(state, id, nowMs).holds, id).not.toEqual([]);
  });
});

test("once faults stop, every job that fits runs", () => {
  forAllScripts((script) => {
    const world = play(script);
    for (const name of QUEUES) world.putQueue(name);
    for (const name of NODES) {
      world.run((state) => reportNode(state, name));
      const node = { cluster: "local", name };
      world.run((state) => setDraining(state, ADMIN, { node, draining: false, reason: "", evict: false }));
    }
    world.steer({ jobIds: [...world.state.jobs.byId.keys(), "none"] }, RELEASE);
    world.nowMs += 2000;
    world.run(({ jobs }, { nowMs }) => record(beginDue(jobs, nowMs).events));
    const finishAll = () => {
      for (let [id] = world.placed(), steps = 0; id; [id] = world.placed()) {
        world.finish(id);
        expect(++steps).toBeLessThan(5_000);
      }
    };
    finishAll();
    // What is left is too large for the nodes, or waits for such a job.
    const reasons = [...world.state.jobs.byId.keys()].map(
      (id) => explainWait(world.state, id, world.nowMs).holds[0]?.kind,
    );
    expect(reasons.filter((kind) => kind !== HoldKind.NO_NODE && kind !== HoldKind.DEPENDENCY)).toEqual([]);
    expect(reasons.includes(HoldKind.NO_NODE)).toBe(reasons.length > 0);
    for (let index = 0; index < 12; index++)
      world.addNode(`large-${index}`, 4, { resources: { "nvidia.com/gpu": "1" }, labels: { zone: "z0" } });
    for (let index = 12; index < 24; index++)
      world.addNode(`large-${index}`, 4, { resources: { "nvidia.com/gpu": "1" }, labels: { zone: "z1" } });
    finishAll();
    // No size helps a gang that wants one zone and whose members select both.
    for (const { id, set, group } of [...world.state.jobs.byId.values()])
      if (group?.uniformityLabel) world.steer({ jobIds: [id], queue: set.queue.config.name }, cancel(""));
    finishAll();
    expect([...world.state.jobs.byId.keys()]).toEqual([]);
  });
});

test("a cancel or a reprioritize reaches the job set that it names, and no other", () => {
  const steerings = fc.constantFrom(cancel(""), reprioritize(7));
  const property = fc.property(
    scripts,
    fc.constantFrom(...QUEUES),
    fc.constantFrom(...JOB_SETS),
    steerings,
    (script, queue, jobSet, steering) => {
      const world = play(script);
      world.putQueue(queue);
      const jobs = [...world.state.jobs.byId.values()];
      const named = jobs.filter(({ set }) => set.name === jobSet && set.queue.config.name === queue);
      const stray = jobs.find((job) => !named.includes(job));
      if (stray)
        expect(() => world.steer({ jobIds: [stray.id], queue, jobSet }, steering)).toThrow(/is not in/);
      const before = world.events.length;
      const ids = named.map(({ id }) => id);
      expect(world.steer({ queue, jobSet }, steering)).toEqual(ids);
      const touched = world.events.slice(before).filter(({ actor }) => actor === ADMIN.user);
      expect(ids).toEqual(expect.arrayContaining(touched.map(({ area }) => area.value.jobId)));
    },
  );
  fc.assert(property, { numRuns });
});

test.each(["default", "preemptible"])(
  "saturated queues with factors 1, 2 and 4 settle within one job of 4:2:1, in class %s",
  (priorityClass) => {
    const sizes = fc.array(fc.integer({ min: 3, max: 12 }), { minLength: 1, maxLength: 5 });
    const orders = fc.shuffledSubarray([1, 2, 4], { minLength: 3 });
    const property = fc.property(sizes, orders, (cpus, factors) => {
      const world = new World();
      for (const [index, cpu] of cpus.entries()) world.addNode(`n${index}`, cpu);
      const slots = cpus.reduce((a, b) => a + b);
      for (const priorityFactor of factors) {
        const queue = `q${priorityFactor}`;
        world.putQueue(queue, { priorityFactor });
        world.submitMany(4 * slots, { queue, spec: { priorityClass, requeue: Requeue.ALWAYS } });
      }
      world.confirmStops();
      for (const id of world.placed()) world.finish(id);
      world.confirmStops();
      const settled = world.events.length;
      for (const id of world.placed()) world.finish(id);
      expect(world.events.slice(settled).map(kindOf)).not.toContain("runStopRequested");
      expect(world.placed()).toHaveLength(slots);
      for (const factor of factors)
        expect(Math.abs(world.placed(`q${factor}`).length - (slots * 4) / 7 / factor)).toBeLessThanOrEqual(1);
    });
    fc.assert(property, { numRuns });
  },
);

test("a stream of small jobs never starves a gang", () => {
  const property = fc.property(
    fc.integer({ min: 2, max: 4 }),
    fc.infiniteStream(fc.nat()),
    (nodes, picks) => {
      const world = new World();
      world.putQueue("small");
      for (let index = 0; index < nodes; index++) world.addNode(`n${index}`, 4);
      world.submitMany(200, { queue: "small" });
      const gang = world.submit({ ranks: nodes, cpu: 4 });
      let ended = 0;
      for (; world.job(gang).state === JobState.QUEUED; ended++) {
        const placed = world.placed();
        world.finish(placed[picks.next().value % placed.length]);
      }
      expect(ended).toBe(4 * nodes);
    },
  );
  fc.assert(property, { numRuns: Math.ceil(numRuns / 3) });
});
