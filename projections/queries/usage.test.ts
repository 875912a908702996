import fc from "fast-check";
import { expect, test } from "vitest";
import { ADMIN } from "../../domain/workflows/testing/world.js";
import { UsageGrouping } from "../../gen/muster/v1/usage_service_pb.js";
import { History } from "../testing/history.js";
import { shareHistory } from "./share-history.js";
import { sumUsage } from "./usage.js";

const HOUR = 3_600_000;
const ALL = { queue: "", owner: "", grouping: UsageGrouping.UNSPECIFIED };

function finish(work) {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
}

/** On 8 CPUs: ann holds 4 in queue a from hour 1 to 3, and bob 2 in queue b from hour 2 on. */
function lab() {
  const history = new History();
  const { world } = history;
  world.putQueue("a");
  world.putQueue("b", { priorityFactor: 3 });
  world.addNode("n", 8);
  world.nowMs = HOUR;
  const [gang] = world.submitAll([{ queue: "a", cpu: 2, ranks: 2 }], { ...ADMIN, user: "ann" });
  history.catchUp();
  world.nowMs = 2 * HOUR;
  world.submitAll(
    [
      { queue: "b", cpu: 2 },
      { queue: "b", cpu: 9 },
    ],
    { ...ADMIN, user: "bob" },
  );
  history.catchUp(25_000);
  world.nowMs = 3 * HOUR;
  world.finish(gang);
  return history.catchUp();
}

const views = lab();
const usage = (startMs, endMs, filter = {}) =>
  finish(sumUsage(views, { startMs, endMs }, { ...ALL, ...filter })).map(
    ({ queue, owner, runs, resourceHours }) => [queue, owner, runs, resourceHours.cpu],
  );

test("usage is what was held, cut to the period", () => {
  expect(usage(0, 5 * HOUR)).toEqual([
    ["a", "ann", 1, 8],
    ["b", "bob", 1, 6],
  ]);
  expect(usage(2.5 * HOUR, 4 * HOUR, { grouping: UsageGrouping.OWNER })).toEqual([
    ["", "ann", 1, 2],
    ["", "bob", 1, 3],
  ]);
  expect(usage(3 * HOUR, 4 * HOUR, { grouping: UsageGrouping.QUEUE })).toEqual([["b", "", 1, 2]]);
  expect(usage(0, 5 * HOUR, { visibleTo: { owner: "ann", queues: [] } })).toEqual([["a", "ann", 1, 8]]);
});

test("two periods add up to the whole, wherever they meet", () => {
  const total = (startMs, endMs) => usage(startMs, endMs).reduce((sum, row) => sum + row[3], 0);
  const cuts = fc.oneof(fc.nat(5 * HOUR), fc.constantFrom(HOUR, 2 * HOUR, 3 * HOUR));
  fc.assert(
    fc.property(cuts, (cut) => {
      expect(total(0, cut) + total(cut, 5 * HOUR)).toBeCloseTo(14, 9);
    }),
  );
});

test("shares are means over each step, against the weights of the queues with work", () => {
  const { timesMs, queues } = finish(
    shareHistory(views, { startMs: HOUR / 2, endMs: 4.5 * HOUR }, { steps: 4 }),
  );
  expect(timesMs).toEqual([1.5, 2.5, 3.5, 4.5].map((hours) => hours * HOUR));
  expect(queues).toMatchObject([
    { queue: "a", shares: [0.25, 0.5, 0.25, 0], fairShares: [1, 0.75, 0.75, 0], activeJobs: [1, 1, 0, 0] },
    { queue: "b", shares: [0, 0.125, 0.25, 0.25], fairShares: [0, 0.25, 0.25, 1], queuedJobs: [0, 1, 1, 1] },
    { queue: "default", shares: [0, 0, 0, 0] },
  ]);
});
