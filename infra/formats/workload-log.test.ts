import fc from "fast-check";
import { expect, test } from "vitest";
import { Refusal } from "../../domain/refusal.js";
import { Omissions } from "../../domain/workflows/simulating/workload.js";
import { parseWorkloadLog } from "./workload-log.js";

function read(...lines) {
  const omissions = new Omissions();
  return {
    jobs: parseWorkloadLog(lines.join("\n"), "log", omissions),
    leftOut: Object.fromEntries(omissions),
  };
}

const local = (text) => new Date(text).getTime();

test("an SWF log gives the larger count of processors, and no limit where it knows none", () => {
  const { jobs, leftOut } = read(
    "; MaxNodes: 8",
    " 7 100 20 50 2 -1 -1 4 600 -1 1 3 3 -1 2 -1 -1 -1",
    "",
    "8\t110\t-1\t5\t1 -1 -1 -1 -1 -1 1 4 4 -1 -1 -1 -1 -1",
    "9 120 0 0 1 -1 -1 1 60 -1 0 4 4 -1 -1 -1 -1 -1",
  );
  expect(jobs).toMatchObject([
    {
      id: "7",
      owner: "3",
      queue: "2",
      submitMs: 100_000,
      startMs: 120_000,
      runMs: 50_000,
      cpus: 4,
      limitSeconds: 600,
    },
    { id: "8", startMs: undefined, cpus: 1, limitSeconds: 0 },
  ]);
  expect(leftOut).toEqual({ "with no run time": 1 });
});

test("sacct's columns may come in any order and case, and steps and unfinished jobs are not read", () => {
  const { jobs, leftOut } = read(
    "user|JobID|Submit|Start|End|NNodes|Timelimit|",
    "ada|12_3|2026-01-31T09:00:00|2026-01-31T09:10:00|2026-01-31T10:10:00|1K|1-02:00:00|",
    "|12_3.batch|2026-01-31T09:10:00|2026-01-31T09:10:00|2026-01-31T10:10:00|1||",
    "bob|13|2026-01-31T09:00:00|2026-01-31T09:00:00|2026-01-31T09:00:30|2|UNLIMITED|",
    "bob|14|2026-01-31T09:00:00|2026-01-31T09:00:00|Unknown|2|30:00|",
    "bob|15|2026-01-31T09:00:00|None|2026-01-31T09:05:00|2|30:00|",
  );
  expect(jobs).toMatchObject([
    {
      id: "12_3",
      owner: "ada",
      submitMs: local("2026-01-31T09:00:00"),
      runMs: 3_600_000,
      nodes: 1024,
      limitSeconds: 93_600,
    },
    { id: "13", runMs: 30_000, nodes: 2, limitSeconds: 0 },
  ]);
  expect(leftOut).toEqual({ "that had not ended": 1, "with no run time": 1 });
});

test("bars in a job's name or constraints move no other column", () => {
  const text = fc.stringMatching(/^[a1 |]*$/);
  const property = fc.property(text, text, (name, constraints) => {
    const { jobs } = read(
      "JobID|JobName|Constraints|User|Submit|Elapsed|NCPUS",
      `7|${name}|${constraints}|ada|2026-01-31T09:00:00|00:10|2`,
    );
    expect(jobs).toMatchObject([{ id: "7", owner: "ada", runMs: 10_000, cpus: 2 }]);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [["JobID|JobName|Submit|Elapsed|NCPUS|Comment", "1|a|b|c|00:01|2|"], /^log:2: .* in JobName or Comment/],
  [["; only a comment"], /^log: the file has no jobs/],
  [["1 2 3"], /^log:1: .*18 fields, and this has 3/],
  [["1 x 0 5 1 -1 -1 1 60 -1 1 4 4 -1 -1 -1 -1 -1"], /^log:1: field 2, "x", is not a number/],
  [["JobID|Start|End|NNodes"], /^log:1: the header has no column Submit/],
  [["JobID|Submit|Elapsed|NCPUS", "1|a|b|00:01|2"], /^log:2: the header has 4 fields, and this line has 5/],
  [
    ["JobID|Submit|Elapsed|NCPUS", "1|2026-02-30T09:00:00|00:01|2"],
    /^log:2: "2026-02-30T09:00:00" is not a value of Submit/,
  ],
])("%j is refused", (lines, problem) => {
  expect(() => read(...lines)).toThrow(problem);
});

test("any line gives a job with sound times, or a refusal", () => {
  const cell = fc.constantFrom(
    "",
    "1",
    "-1",
    "1.5",
    "1e9",
    "00:10",
    "1-00:00:00",
    "None",
    "2026-01-31T09:00:00",
    "x",
  );
  const property = fc.property(fc.array(cell, { minLength: 6, maxLength: 6 }), (cells) => {
    try {
      for (const job of read("JobID|Submit|Start|Elapsed|NNodes|Timelimit", cells.join("|")).jobs)
        expect([job.submitMs, job.runMs, job.nodes, job.limitSeconds].every((value) => value >= 0)).toBe(
          true,
        );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  });
  fc.assert(property, { numRuns: 500 });
});
