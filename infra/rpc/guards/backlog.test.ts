import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Backlog } from "./backlog.js";

const MIB = 2 ** 20;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("a burst that is read in time passes, and of stalled calls only the oldest are cut off", () => {
  const backlog = new Backlog({ unreadBytes: MIB, responseBytes: 100 * MIB });
  const dropped = [];
  for (let call = 0; call < 50; call++) backlog.add(call, 10, () => dropped.push(call));
  vi.advanceTimersByTime(1500);
  for (let call = 6; call < 50; call++) backlog.remove(call);
  expect(dropped).toEqual([]);
  vi.advanceTimersByTime(10_000);
  expect(dropped.sort()).toEqual([0, 1]);
});

test("what is unread never passes the size of one reply, nor stays above its limit", () => {
  const step = fc.record({ call: fc.nat(20), mebibytes: fc.nat(8), waitMs: fc.nat(1200) });
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const backlog = new Backlog({ unreadBytes: 4 * MIB, responseBytes: 8 * MIB });
      const held = new Map();
      const total = () => [...held.values()].reduce((sum, each) => sum + each, 0);
      for (const { call, mebibytes, waitMs } of steps) {
        backlog.add(call, mebibytes * MIB, () => held.delete(call));
        held.set(call, mebibytes);
        expect(total()).toBeLessThanOrEqual(8);
        vi.advanceTimersByTime(waitMs);
      }
      vi.advanceTimersByTime(2000);
      expect(total()).toBeLessThanOrEqual(4);
    }),
  );
});
