import { expect, test } from "vitest";
import { runFaults } from "../faults/faults.js";

test("three servers on three brokers keep every promise through a few faults", async () => {
  const { history, violations } = await runFaults(["kill writer", "freeze writer", "kill leader"]);
  expect(violations).toEqual([]);
  expect([history.reads.length > 0, history.executions.length > 0]).toEqual([true, true]);
});
