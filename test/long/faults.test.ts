import { expect, test } from "vitest";
import { FAULTS, runFaults, servedIn } from "../faults/faults.js";

const say = (line: string) => void process.stderr.write(`${line}\n`);

test("three servers on three brokers keep every promise through 30 faults", async () => {
  const { history, violations } = await runFaults(Array(5).fill(FAULTS).flat(), { say });
  const { reads, executions, watches } = history;
  const more = { reads: reads.length, executions: executions.length, events: watches[0].length };
  say(JSON.stringify({ ...Object.fromEntries(servedIn(history)), ...more }));
  expect(violations).toEqual([]);
  expect(executions.length).toBeGreaterThan(30);
});

test.each([
  ["reply-before-commit", ["kill writer", "freeze writer"]],
  ["skipped-gap-check", ["freeze writer", "freeze writer", "freeze writer"]],
])("the checker catches the planted bug %s", async (bug, faults) => {
  const { violations } = await runFaults(faults, { bug, brokers: 1, say });
  const broken = violations.filter((violation) => !violation.startsWith("surprise"));
  say(`${violations.length} violations, such as: ${broken[0] ?? violations[0]}`);
  expect(broken).not.toEqual([]);
});
