import { expect, test } from "vitest";
import { trial } from "../faults/trial.js";

test("three servers on three brokers keep every promise through a few faults", async () => {
  const faults = ["kill writer", "advance writer", "cut writer", "freeze writer", "kill leader"] as const;
  const { violations, reads, agent } = await trial(faults);
  expect(violations).toEqual([]);
  expect([reads > 0, agent > 0]).toEqual([true, true]);
});
