import { expect, test } from "vitest";
import { FAULTS } from "../faults/faults.js";
import { trial } from "../faults/trial.js";

const say = (line: string) => void process.stderr.write(`${line}\n`);
/** The checker reads a whole log from every server, so each cell gets only so many faults. */
const FAULTS_PER_CELL = 40;

test.each([0, 1, 2, 3, 4])(
  "three servers on three brokers keep every promise through 200 faults, part %i",
  async (part) => {
    const faults = Array.from(
      { length: FAULTS_PER_CELL },
      (_, at) => FAULTS[(part * FAULTS_PER_CELL + at) % FAULTS.length],
    );
    const { violations, ...counts } = await trial(faults, {
      leastPauseMs: 400,
      takesAnyTime: part % 2 === 1,
    });
    say(JSON.stringify(counts));
    expect(violations).toEqual([]);
    expect(counts.agent).toBeGreaterThan(30);
  },
);

test.each([
  ["reply-before-commit", ["kill writer", "freeze writer"]],
  ["skipped-gap-check", ["freeze writer", "freeze writer", "freeze writer"]],
  ["clock-believed-at-once", ["advance writer"]],
])("the checker catches the planted bug %s", async (bug, faults) => {
  const { violations } = await trial(faults, { bug, brokers: 1, takesAnyTime: true });
  const broken = violations.filter((violation) => !violation.startsWith("surprise"));
  say(`${violations.length} violations, such as: ${broken[0] ?? violations[0]}`);
  expect(broken).not.toEqual([]);
});
