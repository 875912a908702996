import fc from "fast-check";
import { expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { Outcome } from "../../gen/muster/v1/spec_pb.js";
import { record } from "../decision.js";
import { newJob, World } from "../workflows/testing/world.js";
import { jobEvent } from "./events.js";
import { submitJobs } from "./submit.js";

const OWNERS = ["ada", "bo"];
const OUTCOMES = [Outcome.UNSPECIFIED, Outcome.ANY, Outcome.FAILURE];
const { SUCCEEDED, FAILED, CANCELLED, QUEUED, LEASED, HANDED_OVER } = JobState;

const dependency = fc.record({
  outcome: fc.constantFrom(...OUTCOMES),
  on: fc.oneof(fc.nat(), fc.constantFrom("", ...OWNERS)),
});
const step = fc.oneof(
  fc.record({ owner: fc.constantFrom(...OWNERS), after: fc.array(dependency, { maxLength: 2 }) }),
  fc.record({ end: fc.nat(), fails: fc.boolean() }),
);

/** What a dependency comes to, from the states of the jobs that it names. */
function verdictOf(outcome: Outcome, states: JobState[]) {
  const failed = states.some((state) => state === FAILED || state === CANCELLED);
  if (outcome === Outcome.UNSPECIFIED && failed) return CANCELLED;
  if (states.some((state) => state === QUEUED || state === LEASED)) return QUEUED;
  return outcome === Outcome.FAILURE && !failed ? CANCELLED : LEASED;
}

test("whatever ends when, each job waits, runs or is cancelled as its dependencies say", () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 25, size: "max" }), (steps) => {
      const world = new World();
      world.addNode("a", 100);
      const jobs = [];
      const stateOf = ({ id }) => world.job(id).state;
      for (const each of steps) {
        const running = jobs.filter((job) => stateOf(job) === LEASED);
        const ending = "end" in each && running[each.end % running.length];
        if (ending) {
          ending.ran = true;
          world[each.fails ? "fail" : "finish"](ending.id);
        } else if ("owner" in each) {
          const after = (jobs.length > 0 ? each.after : []).map(({ outcome, on }) => {
            const one = typeof on === "number" && jobs[on % jobs.length];
            const set = { case: "jobSet", value: { queue: "default", name: "default", owner: on } };
            const named = one ? [one] : jobs.filter(({ owner }) => on === "" || on === owner);
            return { outcome, on: one ? { case: "jobId", value: one.id } : set, named };
          });
          const job = newJob({ spec: { after: after.map(({ on, outcome }) => ({ on, outcome })) } });
          const failedDependencies = (asked) =>
            after[job.spec.after.indexOf(asked)].named
              .map((other) => ({ id: other.id, state: stateOf(other) }))
              .filter(({ state }) => state === FAILED || state === CANCELLED)
              .slice(0, 1);
          const [{ jobId }] = world.run(
            (state, context) => submitJobs(state.jobs, context, { jobs: [job], failedDependencies }),
            { user: each.owner, groups: [], role: "admin" },
          );
          jobs.push({ id: jobId, owner: each.owner, after });
        }
        for (const job of jobs.filter(({ ran }) => !ran)) {
          const verdicts = job.after.map(({ outcome, named }) => verdictOf(outcome, named.map(stateOf)));
          expect(stateOf(job)).toBe([CANCELLED, QUEUED].find((state) => verdicts.includes(state)) ?? LEASED);
        }
      }
    }),
    { numRuns: 60 },
  );
});

function afterHandOver(outcome: Outcome, resultUnknown: boolean) {
  const world = new World();
  const first = world.submit({ jobSet: "site" });
  const set = { case: "jobSet", value: { queue: "default", name: "site" } };
  const waiting = [{ case: "jobId", value: first }, set].map((on) =>
    world.submit({ spec: { after: [{ on, outcome }] } }),
  );
  world.run(() =>
    record([jobEvent(first, { case: "jobEnded", value: { state: HANDED_OVER, resultUnknown } })]),
  );
  world.addNode("a", 2);
  for (const id of world.placed()) world.finish(id);
  return waiting.map((id) => world.job(id));
}

test.each(OUTCOMES)("a job that is only handed over meets no wait for outcome %i", (outcome) => {
  const cancelled = {
    state: CANCELLED,
    failure: { message: expect.stringContaining("its result is unknown") },
  };
  expect(afterHandOver(outcome, true)).toMatchObject([cancelled, cancelled]);
});

test("a hand-over that 0.1.0 recorded still lets its dependents go", () => {
  expect(afterHandOver(Outcome.UNSPECIFIED, false)).toMatchObject([
    { state: SUCCEEDED },
    { state: SUCCEEDED },
  ]);
});
