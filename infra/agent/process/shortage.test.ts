import { expect, test } from "vitest";
import { victimOfShortage } from "./shortage.js";

test("the pod that is stopped is the one furthest above its share, and not the largest", () => {
  const asking = { requestedBytes: 20, shareBytes: 0, usedBytes: 1 };
  const large = { requestedBytes: 0, shareBytes: 70, usedBytes: 60 };
  const greedy = { requestedBytes: 0, shareBytes: 10, usedBytes: 30 };
  expect(victimOfShortage([large, greedy], 100)).toBeUndefined();
  expect(victimOfShortage([asking, large, greedy], 100).pod).toBe(greedy);
});
