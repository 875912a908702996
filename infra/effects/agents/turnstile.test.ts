import fc from "fast-check";
import { expect, test } from "vitest";
import { Turnstile } from "./turnstile.js";

test("all pass, in order, and a turn ends with the party that fills it, even if a rest fails", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(15)), fc.boolean(), async (sizes, fails) => {
      const turns = [[]];
      const turnstile = new Turnstile(10, async () => {
        await new Promise(setImmediate);
        turns.push([]);
        if (fails) throw new Error("the log is away");
      });
      await Promise.all(sizes.map((size) => turnstile.pass(size).then(() => turns.at(-1).push(size))));
      const sum = (turn) => turn.reduce((a, b) => a + b, 0);
      expect(turns.flat()).toEqual(sizes);
      for (const turn of turns) expect(sum(turn.slice(0, -1))).toBeLessThan(10);
      for (const turn of turns.slice(0, -1)) expect(sum(turn)).toBeGreaterThanOrEqual(10);
    }),
  );
});
