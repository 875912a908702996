import fc from "fast-check";
import { expect, test } from "vitest";
import { OpenCalls } from "./open-calls.js";

test("it holds what a Set would", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(5), fc.boolean()), { size: "medium" }), (steps) => {
      const calls = Array.from({ length: 6 }, (_, name) => ({ name, slot: -1 }));
      const [open, set] = [new OpenCalls(), new Set()];
      for (const [index, opens] of steps) {
        const call = calls[index];
        if (!opens) expect(open.delete(call)).toBe(set.delete(call));
        else if (!set.has(call)) for (const each of [open, set]) each.add(call);
        expect([open.size, new Set(open.all())]).toEqual([set.size, set]);
      }
    }),
  );
});
