import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { accrue } from "../jobs/accounts.js";
import { World } from "./testing/world.js";

const HOUR_MS = 3_600_000;

/** A job that starts at 1,000 and whose exit is reported `afterMs` later. Its times, and its queue's usage a day on. */
function outcome(afterMs, exit, startsLate = false) {
  const world = new World();
  world.addNode("a", 8);
  const id = world.submit({ cpu: 4 });
  if (!startsLate) world.report(id, 0, { start: {} });
  world.nowMs += afterMs;
  world.report(id, 0, { start: {}, exit: { exitCode: 0, ...exit } });
  const { startTime, endTime, runs } = world.job(id);
  const queue = world.replayed().jobs.queues.get("default");
  const ledgers = [queue, queue.accounts.get("admin")];
  for (const ledger of ledgers) accrue(ledger, 24 * HOUR_MS);
  return {
    times: [startTime, endTime, runs[0].endTime].map(timestampMs),
    used: ledgers.map(({ used }) => used.get("cpu").toFixed(6)),
    remembered: queue.accounts.get("admin").runsMs,
  };
}

test.each([
  ["an agent that was away", { lateMs: 9 * HOUR_MS, ranMs: HOUR_MS }, false],
  ["one that does not know the run's length", { lateMs: 9 * HOUR_MS }, false],
  ["a report that was held up, or a machine that restarted", { ranMs: HOUR_MS }, false],
  ["an agent that had not told of the start", { lateMs: 9 * HOUR_MS, ranMs: HOUR_MS }, true],
])("an exit from %s counts as if it had been told at once", (_, exit, startsLate) => {
  expect(outcome(10 * HOUR_MS, exit, startsLate)).toEqual(outcome(HOUR_MS, {}));
});

test.each([1e15, Infinity, Number.NaN, -5000])("an age of %d keeps the end within the run", (lateMs) => {
  const { times, used } = outcome(HOUR_MS, { lateMs, ranMs: lateMs });
  expect(times[1]).toBe(lateMs > 0 ? 1000 : 1000 + HOUR_MS);
  expect(Number(used[0])).toBeGreaterThanOrEqual(0);
});

test("a gang ends with its last pod", () => {
  const world = new World();
  world.addNode("a", 8);
  const id = world.submit({ ranks: 2 });
  for (const pod of [0, 1]) world.report(id, pod, { start: {} });
  world.nowMs = 20_000;
  world.report(id, 0, { exit: {} });
  world.nowMs = 60_000;
  world.report(id, 1, { exit: { lateMs: 50_000 } });
  expect(timestampMs(world.job(id).endTime)).toBe(20_000);
});
