// What the scheduler promises, on random cells with mixed shapes, owners, classes and limits.
import fc from "fast-check";
import { expect, test } from "vitest";
import { HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import { rejectingFilter } from "../../capacity/filters.js";
import { holdingOn } from "../../capacity/holding.js";
import { add, amountOf, fitsIn, GPU, subtract } from "../../capacity/resources.js";
import { kindOf, timeOf } from "../../entry.js";
import { Refusal } from "../../refusal.js";
import { explainWait } from "../explaining/explain.js";
import { Random } from "../testing/area.js";
import { checkJobs } from "../testing/check-jobs.js";
import { ADMIN, World } from "../testing/world.js";
import { schedule } from "./schedule.js";

const numRuns = Number(process.env.MUSTER_TEST_RUNS ?? 25);
const forSeeds = (check) =>
  fc.assert(
    fc.property(fc.noShrink(fc.nat()), (seed) => void check(new Random(seed))),
    { numRuns },
  );
const as = (user) => ({ ...ADMIN, user });
const MINUTE = 60_000;

function cell(random, { limits = true } = {}) {
  const world = new World();
  for (let index = 0, count = 2 + random.int(4); index < count; index++) {
    const resources = { memory: random.pick(["8Gi", "16Gi"]), [GPU]: random.pick(["0", "0", "4"]) };
    world.addNode(`n${index}`, random.pick([4, 8]), { resources, labels: { zone: `z${index % 2}` } });
  }
  const limited = [
    {},
    { amountLimits: { cpu: "10" } },
    { userLimits: { amounts: { cpu: "6" } } },
    { resourceLimits: { memory: 0.6 } },
  ];
  for (const name of ["red", "blue"])
    world.putQueue(name, { priorityFactor: 1 + random.int(2), ...(limits && random.pick(limited)) });
  return world;
}

function someJob(
  random,
  { classes = ["default", "default", "preemptible", "low"], minutes = [0, 5, 20, 50, 300] } = {},
) {
  const requests = { cpu: String(1 + random.int(4)), [GPU]: random.pick(["0", "0", "0", "1", "2"]) };
  if (random.chance(0.6)) requests.memory = `${1 + random.int(6)}Gi`;
  return {
    ...{ queue: random.pick(["red", "blue"]), priority: random.int(2), ranks: random.pick([1, 1, 1, 2, 3]) },
    pod: {
      ...{ requests, deadlineSeconds: 60 * random.pick(minutes), exclusive: random.chance(0.05) },
      nodeSelector: random.chance(0.2) ? { zone: `z${random.int(2)}` } : {},
    },
    spec: { priorityClass: random.pick(classes), requeue: Requeue.ALWAYS, spread: random.chance(0.1) },
  };
}

const someone = (random) => as(random.pick(["ada", "bob", "cy"]));

function unlessRefused(work) {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

/** Moves the clock on, and ends each run at its limit on the way. */
function pass(world, ms) {
  const untilMs = world.nowMs + ms;
  const endOf = (id) => {
    const { run, shape } = world.state.jobs.byId.get(id);
    return run.pods[0].startMs + (shape.demands[0].deadlineSeconds * 1000 || Infinity);
  };
  for (;;) {
    const [id] = world.placed().sort((a, b) => Math.sign(endOf(a) - endOf(b)) || 0);
    if (!id || endOf(id) > untilMs) break;
    world.nowMs = Math.max(world.nowMs, endOf(id));
    world.finish(id);
    world.confirmStops();
  }
  world.nowMs = untilMs;
  world.run(() => ({ events: [] }));
}

function play(random, world, jobOptions, afterEach = () => {}) {
  for (let step = 0; step < 50; step++) {
    const [choice, placed] = [random.int(10), random.pick(world.placed())];
    if (choice < 5)
      unlessRefused(() =>
        world.submitAll(Array(1 + random.int(2)).fill(someJob(random, jobOptions)), someone(random)),
      );
    else if (choice < 7) pass(world, (1 + random.int(15)) * MINUTE);
    else if (choice < 8) world.confirmStops();
    else if (placed) world.finish(placed);
    afterEach();
  }
}

const waiting = (world) => [...world.state.jobs.byId.values()].filter(({ run }) => !run);

/** By brute force, for equal pods. */
function fits(world, { shape }, roomOf) {
  const [demand] = shape.demands;
  let pods = 0;
  for (const node of world.state.capacity.nodes.values()) {
    if (rejectingFilter(node, demand, world.nowMs)) continue;
    const [room, need] = [new Map(roomOf(node)), holdingOn(node, demand)];
    for (let own = 0; fitsIn(need, room) && !(shape.spread && own > 0); own++, pods++) subtract(room, need);
  }
  return pods >= shape.demands.length;
}

test("a new writer, which has no cache, would do nothing that the old one had not done", () => {
  forSeeds((random) => {
    const world = cell(random);
    play(random, world, {}, () => {
      checkJobs(world.state);
      if (!random.chance(0.3)) return;
      for (const drafts of schedule(world.replayed(), world.contextFor(ADMIN))) expect(drafts).toEqual([]);
    });
  });
});

test("a pass that pauses comes to an end, with room kept on two kinds of node", () => {
  const world = new World();
  for (const cpu of [4, 5]) world.addNode(`n${cpu}`, cpu);
  world.addNode("small", 1);
  const on = (name) => ({ nodeSelector: { "kubernetes.io/hostname": name }, deadlineSeconds: 7200 });
  const job = (cpu, name, spec = {}) => ({ cpu, pod: on(name), spec });
  const running = world.submitAll([job(1, "n4"), job(1, "n5"), job(1, "small", { priorityClass: "low" })]);
  world.submitAll([job(4, "n4"), job(5, "n5")]);
  // Each of these gangs has room for one pod and might preempt, so it takes a search to refuse it.
  world.submitAll(
    Array.from({ length: 40 }, (_, index) => ({ ranks: 9, pod: { deadlineSeconds: 60 + index } })),
  );
  expect(world.placed()).toEqual(running);
});

test("a dry run equals the submit", () => {
  const seen = new Set();
  forSeeds((random) => {
    const world = cell(random);
    play(random, world, {}, () => {
      if (!random.chance(0.2)) return;
      const [jobs, caller] = [
        Array.from({ length: 1 + random.int(3) }, () => someJob(random)),
        someone(random),
      ];
      const plans = unlessRefused(() => world.plan(jobs, caller));
      if (!plans) return void expect(() => world.submitAll(jobs, caller)).toThrow(/could never start/);
      for (const [index, id] of world.submitAll(jobs, caller).entries()) {
        const { placement, summary, holds } = plans[index];
        expect(world.nodesOf(id), summary).toEqual(placement.map(({ name }) => name));
        const preempts = world.state.jobs.byId.get(id).kept?.nodes.length > 0;
        expect(summary.includes("and then start on"), summary).toBe(preempts);
        if (!preempts) expect(holds[0]?.kind).toBe(explainWait(world.state, id, world.nowMs)?.holds[0].kind);
        seen.add(summary.split(/[ :]/)[2]);
      }
    });
  });
  expect([...seen].sort()).toEqual(["preempt", "start", "wait"]);
});

test("each reason that explain gives is true", () => {
  const seen = new Set();
  forSeeds((random) => {
    const world = cell(random);
    play(random, world, {}, () => {
      for (const job of random.chance(0.3) ? waiting(world) : []) {
        const { holds } = explainWait(world.state, job.id, world.nowMs);
        const { queue } = job.set;
        const others = waiting(world).filter((other) => other !== job);
        const rank = ({ shape }) => world.state.jobs.classes.get(shape.priorityClass).priority;
        const cpusWith = ({ held }) => amountOf(held, "cpu") + amountOf(job.shape.total, "cpu");
        const mayHoldMore = job.shape.demands[0].exclusive || "memory" in queue.config.resourceLimits;
        const truths = {
          [HoldKind.NO_NODE]: (message) =>
            message.includes("is limited to")
              ? holds[0].kind === HoldKind.QUEUE_LIMIT
              : !fits(world, job, ({ total }) => total),
          [HoldKind.NO_ROOM]: () =>
            fits(world, job, ({ total }) => total) &&
            (job.kept?.nodes.length > 0 || !fits(world, job, ({ free }) => free)),
          [HoldKind.ROOM_CLAIMED]: () =>
            fits(world, job, ({ free }) => free) && others.some((other) => rank(other) >= rank(job)),
          [HoldKind.FAIR_SHARE]: (message) =>
            others.some(
              (other) =>
                rank(other) === rank(job) &&
                other.account !== job.account &&
                (other.set.queue === queue) === message.includes("other owner"),
            ),
          [HoldKind.QUEUE_LIMIT]: (message) =>
            mayHoldMore ||
            others.some((other) => other.kept?.nodes.length > 0 && other.set.queue === queue) ||
            (message.startsWith("each owner") ? cpusWith(job.account) > 6000n : cpusWith(queue) > 10_000n),
        };
        expect(holds, job.id).not.toEqual([]);
        for (const { kind, message } of holds) {
          expect(truths[kind](message), message).toBe(true);
          seen.add(kind);
        }
      }
    });
  });
  expect(seen.size).toBe(5);
});

test("backfill never delays a job past the start that was kept for it", () => {
  let [promises, backfilled] = [0, 0];
  forSeeds((random) => {
    const world = cell(random, { limits: false });
    const promised = new Map();
    play(random, world, { classes: ["default", "default", "low"], minutes: [2, 5, 20, 50] }, () => {
      world.confirmStops();
      const [first] = waiting(world)
        .filter(({ kept, shape }) => kept && shape.priorityClass === "default")
        .sort((a, b) => a.kept.serial - b.kept.serial);
      const { startTime, startIsKept } = first ? explainWait(world.state, first.id, world.nowMs) : {};
      if (!startIsKept) return;
      const startMs = timeOf({ time: startTime });
      expect(startMs).toBeLessThanOrEqual(promised.get(first.id) ?? Infinity);
      promised.set(first.id, startMs);
    });
    pass(world, 1000 * MINUTE);
    for (const [id, startMs] of promised) {
      const events = world.eventsOf(id);
      const [kept, leased] = ["roomKept", "runLeased"].map((kind) =>
        events.find((event) => kindOf(event) === kind),
      );
      expect(timeOf(leased)).toBeLessThanOrEqual(startMs);
      promises++;
      const meanwhile = world.events.slice(world.events.indexOf(kept), world.events.indexOf(leased));
      backfilled += meanwhile.filter((event) => kindOf(event) === "runLeased").length;
    }
  });
  expect(Math.min(promises, backfilled)).toBeGreaterThan(numRuns);
});

test("no victim could have been spared", () => {
  let victims = 0;
  forSeeds((random) => {
    const world = cell(random, { limits: false });
    for (let count = 0; count < 30; count++) {
      const job = someJob(random, { classes: ["low"] });
      if (world.plan([job])[0].placement.length > 0) world.submit(job);
    }
    const job = world.state.jobs.byId.get(world.submit(someJob(random, { classes: ["default"] })));
    const stopping = world.placed().filter((id) => world.state.jobs.byId.get(id).run.stopping);
    const roomWithout = (gone) => (node) => {
      const room = new Map(node.free);
      for (const pod of node.allocations) if (gone.includes(pod.jobId)) add(room, pod.requests);
      return room;
    };
    for (const spared of stopping)
      expect(fits(world, job, roomWithout(stopping.filter((id) => id !== spared)))).toBe(false);
    victims += stopping.length;
    world.confirmStops();
    expect(job.run !== undefined).toBe(fits(world, job, ({ total }) => total));
  });
  expect(victims).toBeGreaterThan(numRuns / 2);
});

test("no owner starves behind another's flood, however old it is and whatever its priority", () => {
  forSeeds((random) => {
    const world = cell(random, { limits: false });
    const options = { classes: ["default"], minutes: [5, 20, 50] };
    const flood = Array.from({ length: 4 }, () => ({
      ...someJob(random, options),
      queue: "red",
      priority: -1e6,
    }));
    world.submitAll(
      Array.from({ length: 300 }, (_, index) => flood[index % 4]),
      as("flood"),
    );
    // The first runs end, late, only after the rest of the flood has waited for days.
    world.nowMs += random.pick([1, 3000]) * MINUTE;
    const id = world.submitAll([{ ...someJob(random, options), queue: "red" }], as("ada"))[0];
    if (!fits(world, world.state.jobs.byId.get(id), ({ total }) => total)) return;
    // What runs must end, and so may those for which room was kept before.
    pass(world, 150 * MINUTE);
    expect(world.eventsOf(id).map(kindOf)).toContain("runLeased");
  });
});
