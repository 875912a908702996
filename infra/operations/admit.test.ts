import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { kindOf } from "../../domain/entry.js";
import { STEP_BULK } from "../../domain/jobs/bulk.js";
import { deleteQueue } from "../../domain/jobs/queues.js";
import { cancel } from "../../domain/jobs/steer.js";
import { ADMIN, newJob } from "../../domain/workflows/testing/world.js";
import { RetryJobsRequestSchema } from "../../gen/muster/v1/job_service_pb.js";
import { QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { Outcome } from "../../gen/muster/v1/spec_pb.js";
import { readEvents } from "../../projections/queries/events.js";
import { listJobs } from "../../projections/queries/job-list.js";
import { readJob } from "../../projections/queries/jobs.js";
import { createMemoryReadModels } from "../engine/read-models.js";
import { createMemoryLog } from "../log/memory.js";
import { openCell } from "../server/open-cell.js";
import { createLogger } from "../support/logger.js";
import { retry } from "./retry.js";
import { steerJobs } from "./steer.js";
import { submit } from "./submit.js";

const USUAL = { ...STEP_BULK };
const ALICE = { user: "alice", groups: [], role: "user", tokenId: "t1", requestId: "r1" } as const;
const cells = [];
afterEach(async () => {
  Object.assign(STEP_BULK, USUAL);
  await Promise.all(cells.splice(0).map((cell) => cell.close()));
});

async function open(log = createMemoryLog()) {
  const [models, logger] = [createMemoryReadModels(), createLogger({ level: "silent" })];
  cells.push(await openCell({ log, models, logger, dir: "", leaseTimeoutMs: 60_000, address: "http://s" }));
  return cells.at(-1);
}

const afterSet = (name, outcome = Outcome.UNSPECIFIED) => ({
  on: { case: "jobSet", value: { name } },
  outcome,
});
const array = (count, { spec = {}, ...job } = {}) =>
  Array.from({ length: count }, (_, index) =>
    newJob({ jobSet: "s", clientId: `c${index}`, ...job, spec: { ...spec, array: { id: "a", index } } }),
  );
const stored = (cell) =>
  cell.query((views) =>
    listJobs(views, {}, 10_000)
      .reverse()
      .map((row) => readJob(views, row)),
  );
const logged = (cell) =>
  cell.query((views) => {
    const events = [];
    for (let after = 0; after < views.position(); ) {
      const page = readEvents(views, {}, after, views.position());
      events.push(...page.entries.map(({ event }) => event));
      after = page.position;
    }
    return events;
  });

/** Calls `work` once, when the first event of that kind is durable. */
function onFirst(cell, kind, work) {
  return new Promise((resolve) => {
    cell.engine.on("commit", function listen(entries) {
      const found = entries.find(({ event }) => kindOf(event) === kind);
      if (!found) return;
      cell.engine.off("commit", listen);
      resolve(work(found.event));
    });
  });
}

test("requests have the same results in steps as at once", async () => {
  const sets = fc.constantFrom("a", "b");
  const outcomes = fc.constantFrom(Outcome.UNSPECIFIED, Outcome.ANY, Outcome.FAILURE);
  const group = fc.record({
    count: fc.integer({ min: 1, max: 4 }),
    kind: fc.constantFrom("plain", "array", "gang"),
    jobSet: sets,
    after: fc.array(fc.tuple(sets, outcomes), { maxLength: 2 }),
  });
  const command = fc.oneof(fc.array(group, { minLength: 1, maxLength: 3 }), fc.tuple(fc.boolean(), sets));
  async function outcomeOf(commands, bulk) {
    Object.assign(STEP_BULK, bulk);
    const cell = await open();
    const results = [await submit(cell, ADMIN, { jobs: [newJob({ jobSet: "a" }), newJob({ jobSet: "b" })] })];
    for (const [at, each] of commands.entries()) {
      if (each[0] === true) await steerJobs(cell, ADMIN, { queue: "default", jobSet: each[1] }, cancel(""));
      else if (each[0] === false)
        await retry(cell, ADMIN, create(RetryJobsRequestSchema, { selector: { jobSet: each[1] } })).catch(
          String,
        );
      else {
        const jobs = each.flatMap(({ count, kind, jobSet, after }, part) =>
          Array.from({ length: count }, (_, index) => {
            const id = `g${at}-${part}`;
            const grouping = { array: { array: { id, index } }, gang: { gang: { id, size: count } } }[kind];
            const spec = { ...grouping, after: after.map(([name, outcome]) => afterSet(name, outcome)) };
            return newJob({ jobSet, clientId: `${id}-${index}`, spec });
          }),
        );
        results.push(await submit(cell, ADMIN, { jobs }));
      }
      await vi.waitUntil(() => cell.engine.read(({ jobs }) => jobs.doomed.size === 0), { interval: 1 });
    }
    const waits = await cell.engine.read(({ jobs }) =>
      [...jobs.byId.values()].map((job) => job.waitingFor > 0),
    );
    const jobs = (await stored(cell)).map(({ number, clientId, state, spec }) => [
      number,
      clientId,
      state,
      spec,
    ]);
    await cells.pop().close();
    return { waits, jobs, numbers: results.flat().map(({ number }) => number) };
  }
  await fc.assert(
    fc.asyncProperty(fc.array(command, { minLength: 3, maxLength: 6 }), async (commands) => {
      const inSteps = await outcomeOf(commands, { whole: 1, staging: 400, admitting: 1 });
      expect(inSteps).toEqual(await outcomeOf(commands, USUAL));
    }),
    { seed: 1, numRuns: 30 },
  );
}, 60_000);

test("whichever append is a writer's last, the next has all of the jobs or none", async () => {
  Object.assign(STEP_BULK, { whole: 1, staging: 25_000, admitting: 25_000 });
  const counts = [];
  for (let isCut = true; isCut; ) {
    const log = createMemoryLog();
    const cell = await open(log);
    const append = log.append.bind(log);
    let left = counts.length;
    const cut = vi.spyOn(log, "append");
    const died = new Promise((resolve) =>
      cut.mockImplementation((...args) => {
        if (left-- > 0) return append(...args);
        resolve(true);
        return new Promise(() => {});
      }),
    );
    isCut = await Promise.race([died, submit(cell, ALICE, { jobs: array(300) }).then(() => false)]);
    cell.engine.stepDown("killed");
    await cells.pop().close();
    cut.mockRestore();
    const next = await open(log);
    counts.push((await stored(next)).length);
    const again = await submit(next, ALICE, { jobs: array(300) });
    expect(again.map(({ number }) => number)).toEqual(again.map((_, index) => index + 1));
    expect((await stored(next)).map(({ id }) => id)).toEqual(again.map(({ jobId }) => jobId));
    const last = (await logged(next)).findLast((event) => kindOf(event) === "jobSubmitted");
    expect(last).toMatchObject({ actor: "alice", tokenId: "t1", requestId: "r1" });
  }
  expect(counts.join()).toMatch(/^(0,){3,}(300,){2,}300$/);
}, 60_000);

test("a large request that is refused, or is all there, stores nothing", async () => {
  const cell = await open();
  const before = cell.engine.position;
  const bad = [...array(1_500), newJob({ queue: "nope" })];
  await expect(submit(cell, ADMIN, { jobs: bad })).rejects.toThrow("jobs[1500].queue");
  expect(cell.engine.position).toBe(before);
  await Promise.all([1, 2].map(() => submit(cell, ADMIN, { jobs: array(1_500) })));
  expect(await stored(cell)).toHaveLength(1_500);
  const after = cell.engine.position;
  expect((await submit(cell, ADMIN, { jobs: array(1_500) })).at(-1)).toMatchObject({
    duplicate: true,
    number: 1_500,
  });
  expect(cell.engine.position).toBe(after);
  const parts = (await logged(cell)).filter((event) => kindOf(event) === "jobsStaged");
  expect(parts.map(({ area }) => area.value.kind.value.jobs)).toEqual(parts.map(() => []));
  expect(parts.length).toBeGreaterThan(1);
});

test("others are served between the steps, and those that need the whole wait for it", async () => {
  const cell = await open();
  const one = (job) => submit(cell, ADMIN, { jobs: [newJob(job)] }).then(([job]) => job, String);
  const others = onFirst(cell, "jobSubmitted", () =>
    Promise.all([
      one({ jobSet: "s" }),
      one({ clientId: "c1499" }),
      one({ spec: { after: [afterSet("s")] } }),
      cell.engine.execute(ADMIN, ({ jobs }) => deleteQueue(jobs, ADMIN, "default")).catch(String),
    ]),
  );
  const jobs = await submit(cell, ADMIN, { jobs: array(1_500) });
  const [plain, sameId, dependent, deletion] = await others;
  expect([jobs[0].number, jobs.at(-1).number, plain.number]).toEqual([1, 1_500, 1_501]);
  expect(sameId).toMatch("is the client id of your job");
  expect(deletion).toMatch("unfinished jobs");
  const ids = (await stored(cell)).map(({ id, number }) => [id, number]);
  expect(ids.slice(0, 1_000)).toContainEqual([plain.jobId, 1_501]);
  expect(ids.at(-1)).toEqual([dependent.jobId, 1_502]);
});

test("a client id or a queue that changes under the checks starts them again", async () => {
  const cell = await open();
  const taken = onFirst(cell, "jobsStaged", () => submit(cell, ADMIN, { jobs: array(3_000).slice(-1) }));
  const jobs = await submit(cell, ADMIN, { jobs: array(3_000) });
  expect(jobs.at(-1)).toEqual({ ...(await taken)[0], duplicate: true });
  expect(await stored(cell)).toHaveLength(3_000);

  await submit(cell, ADMIN, { jobs: [], queues: [create(QueueSchema, { name: "q", priorityFactor: 1 })] });
  void onFirst(cell, "jobsStaged", () =>
    cell.engine.execute(ADMIN, ({ jobs }) => deleteQueue(jobs, ADMIN, "q")),
  );
  await expect(submit(cell, ADMIN, { jobs: array(3_000, { queue: "q" }) })).rejects.toThrow("does not exist");
  expect(await cell.engine.read(({ jobs }) => jobs.staged.size)).toBe(0);
});

test("what ends before the rest is admitted has the effect that it would have later", async () => {
  const cell = await open();
  const cancelFirst = () =>
    onFirst(cell, "jobSubmitted", ({ area }) =>
      steerJobs(cell, ADMIN, { jobIds: [area.value.jobId] }, cancel("")),
    );
  const states = async (jobSet) =>
    (await stored(cell)).filter((job) => job.jobSet === jobSet).map(({ state }) => state);

  await submit(cell, ADMIN, { jobs: [newJob({ jobSet: "s" })] });
  void cancelFirst();
  await submit(cell, ADMIN, { jobs: array(1_500, { spec: { after: [afterSet("s")] } }) });
  expect((await states("s")).filter((state) => state === JobState.CANCELLED)).toHaveLength(1);

  void cancelFirst();
  const member = newJob({ jobSet: "gang", spec: { gang: { id: "g", size: 1_500 } } });
  await submit(cell, ADMIN, { jobs: Array(1_500).fill(member) });
  await vi.waitFor(
    async () => expect(new Set(await states("gang"))).toEqual(new Set([JobState.CANCELLED])),
    20_000,
  );

  const spec = { after: [afterSet("gang")], notify: { end: true } };
  await submit(cell, ADMIN, { jobs: array(1_500, { jobSet: "late", clientId: "", spec }) });
  const notices = await cell.engine.read(({ notices }) => [...notices.open.values()]);
  expect(notices).toMatchObject([{ array: { jobs: 1_500, cancelled: 1_500 } }]);

  const cancelled = onFirst(cell, "jobSubmitted", () =>
    steerJobs(cell, ADMIN, { queue: "default", jobSet: "whole" }, cancel("")),
  );
  await submit(cell, ADMIN, { jobs: array(1_500, { jobSet: "whole", clientId: "" }) });
  expect(await cancelled).toHaveLength(1_500);
}, 60_000);
