import fc from "fast-check";
import { expect, test } from "vitest";
import { createLogger } from "../support/logger.js";
import { CellClock } from "./clock.js";

const [START, MINUTE, YEAR] = [1_800_000_000_000, 60_000, 365 * 86_400_000];

function machine() {
  const world = {
    passedMs: 0,
    wrongByMs: 0,
    now: () => START + world.passedMs + world.wrongByMs,
    steady: () => world.passedMs,
    logger: createLogger({ level: "silent" }),
    after(delayMs, work) {
      world.passedMs += delayMs;
      queueMicrotask(work);
      return () => {};
    },
  };
  const clock = new CellClock(world);
  const errorAfter = (ms: number) => {
    world.passedMs += ms;
    return clock.now() - START - world.passedMs;
  };
  return { world, clock, errorAfter };
}

test.each([YEAR, -YEAR, MINUTE])("a brief jump of %i ms changes nothing", (jumpMs) => {
  const { world, errorAfter } = machine();
  errorAfter(0);
  world.wrongByMs = jumpMs;
  expect([errorAfter(1), errorAfter(4 * MINUTE)]).toEqual([0, 0]);
  world.wrongByMs = 0;
  expect(errorAfter(10 * MINUTE)).toBe(0);
});

test("a jump that lasts is believed", () => {
  const { world, errorAfter } = machine();
  errorAfter(0);
  world.wrongByMs = YEAR;
  expect([errorAfter(1), errorAfter(5 * MINUTE)]).toEqual([0, YEAR]);
});

test("a time that leads the machine's goes on, and the lead shrinks to nothing", async () => {
  const { clock, errorAfter } = machine();
  await clock.start(START + MINUTE);
  expect([errorAfter(0), errorAfter(50 * MINUTE), errorAfter(51 * MINUTE)]).toEqual([MINUTE, MINUTE / 2, 0]);
});

test("a server that starts a year after the last event waits for its clock, but not for ever", async () => {
  const [mended, away] = [machine(), machine()];
  mended.world.now = () => START + mended.world.passedMs + (mended.world.passedMs < 5_000 ? YEAR : 0);
  mended.clock.now();
  await Promise.all([mended.clock.start(START), away.clock.start(START - YEAR)]);
  expect([mended.errorAfter(0), mended.world.passedMs]).toEqual([0, 5_000]);
  expect([away.errorAfter(0), away.world.passedMs]).toEqual([0, 20_000]);
});

test("whatever the machine's clock does, time never slows by more than 1%", () => {
  const step = fc.tuple(fc.nat(10 * MINUTE), fc.integer({ min: -YEAR, max: YEAR }), fc.boolean());
  const property = fc.property(fc.array(step), (steps) => {
    const { world, errorAfter } = machine();
    let before = errorAfter(0);
    for (const [ms, wrongByMs, isSet] of steps) {
      if (isSet) world.wrongByMs = wrongByMs;
      const after = errorAfter(ms);
      expect(before - after).toBeLessThanOrEqual(ms / 100 + 1);
      before = after;
    }
  });
  fc.assert(property, { seed: 1 });
});
