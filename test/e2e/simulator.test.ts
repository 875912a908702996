import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { ROOT, Sandbox } from "../support/muster.js";
import { BUGS } from "../support/planted-bugs.mjs";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

const simulate = (...args: string[]) =>
  sandbox.spawnProgram(process.execPath, [join(ROOT, "test/simulator/run.mjs"), ...args]).exited;

const COMMON = [
  "pods given GPUs beside a bad one",
  "limited jobs started while room was kept",
  "owner limits reached",
  "dependents started",
  "preemptions",
  "resumes",
  "runs given up on silent nodes",
  "jobs with payloads",
  "chunks deleted",
];

test("100 seeds keep every promise, and the last gives the same log when it is run alone", async () => {
  const [all, last] = await Promise.all([simulate("1", "100"), simulate("100")]);
  expect(all.stderr).toBe("");
  const { hash, ...counts } = JSON.parse(all.stdout);
  const { acknowledged, elections, skipped } = counts;
  expect(JSON.parse(last.stdout).hash).toBe(hash);
  expect(Math.min(acknowledged, elections, skipped)).toBeGreaterThan(100);
  expect(COMMON.filter((situation) => !counts[situation])).toEqual([]);
});

test.each(Object.keys(BUGS))("the planted bug %s is caught", async (bug) => {
  const { code, stderr } = await simulate("--plant", bug, "1", "1000");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^Seed \d+ failed/)]);
});
