import { create, toBinary } from "@bufbuild/protobuf";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { record } from "../../domain/decision.js";
import { kindOf } from "../../domain/entry.js";
import { jobEvent } from "../../domain/jobs/events.js";
import { createQueue } from "../../domain/jobs/queues.js";
import { cancel } from "../../domain/jobs/steer.js";
import { ADMIN, newJob } from "../../domain/workflows/testing/world.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import { listJobs } from "../../projections/queries/job-list.js";
import type { Cell } from "../effects/cell.js";
import { type Log, START } from "../log/log.js";
import { createMemoryLog } from "../log/memory.js";
import { steerJobs } from "../operations/steer.js";
import { submit } from "../operations/submit.js";
import { tail } from "../operations/tail.js";
import { openCell } from "../server/open-cell.js";
import { createLogger } from "../support/logger.js";
import { createMemoryReadModels } from "./read-models.js";

const cells: Cell[] = [];
afterEach(() => Promise.all(cells.splice(0).map((cell) => cell.close())));

async function open(log: Log, models = createMemoryReadModels()): Promise<Cell> {
  const logger = createLogger({ level: "silent" });
  cells.push(
    await openCell({
      log,
      models,
      logger,
      dir: "",
      leaseTimeoutMs: 60_000,
      address: `http://s${cells.length}`,
    }),
  );
  return cells.at(-1) as Cell;
}

const submitOne = async (cell: Cell, clientId = "") =>
  (await submit(cell, ADMIN, { jobs: [newJob({ clientId })] }))[0];
const storedIds = (cell: Cell) => cell.query((views) => listJobs(views, {}).map(({ id }) => id));
const recovered = (cell: Cell) => vi.waitFor(() => expect(cell.engine.isWriter).toBe(true));
const turns = async (count = 5) => {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
};

/** Holds the next append until the returned function is called. */
function holdAppend(log: Log): () => void {
  const append = log.append.bind(log);
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  vi.spyOn(log, "append").mockImplementationOnce((...args) => released.then(() => append(...args)));
  return release;
}

test("no reply, refusal, duplicate or read leaves before the events that it rests on are durable", async () => {
  const log = createMemoryLog();
  const cell = await open(log);
  const release = holdAppend(log);
  const settled: string[] = [];
  const calls = Object.entries({
    reply: submitOne(cell, "c"),
    duplicate: submitOne(cell, "c"),
    refusal: submit(cell, ADMIN, { jobs: [newJob({ queue: "nope" })] }),
    read: storedIds(cell),
  }).map(([name, call]) => call.catch(String).finally(() => settled.push(name)));
  await turns();
  expect(settled).toEqual([]);
  release();
  const [reply, duplicate, refusal, read] = await Promise.all(calls);
  expect(duplicate).toEqual({ jobId: reply.jobId, duplicate: true, number: 1 });
  expect(refusal).toMatch("does not exist");
  expect(read).toEqual([reply.jobId]);
});

test("commands that arrive while a batch is in flight form the next batch", async () => {
  const log = createMemoryLog();
  const cell = await open(log);
  const release = holdAppend(log);
  const first = submitOne(cell);
  await turns();
  const rest = Array.from({ length: 10 }, () => submitOne(cell));
  release();
  await Promise.all([first, ...rest]);
  expect(vi.mocked(log.append).mock.calls.map(([, events]) => events.length)).toEqual([1, 10]);
});

test("a decision that can wait is written with the next that cannot, or by itself a moment later", async () => {
  const log = createMemoryLog();
  const cell = await open(log);
  await storedIds(cell);
  const append = vi.spyOn(log, "append");
  const patient = (name: string) =>
    cell.engine.execute(ADMIN, ({ jobs }) => ({
      ...createQueue(jobs, ADMIN, create(QueueSchema, { name, priorityFactor: 1 })),
      canWait: true,
    }));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const first = patient("a");
  await turns();
  expect(append).not.toHaveBeenCalled();
  await Promise.all([first, submitOne(cell)]);
  await turns();
  const second = patient("b");
  await turns();
  expect(append).toHaveBeenCalledOnce();
  vi.advanceTimersByTime(20);
  await second;
  expect(append.mock.calls.map(([, events]) => events.length)).toEqual([2, 1]);
});

test("a query waits for the read models to hold the batch that is in flight, and not for later ones", async () => {
  const [log, models] = [createMemoryLog(), createMemoryReadModels()];
  const cell = await open(log, models);
  await storedIds(cell);
  const { feed } = models;
  const fed = vi.spyOn(models, "feed").mockImplementation(() => {});
  const release = holdAppend(log);
  const earlier = submitOne(cell);
  await turns();
  const [read, later] = [storedIds(cell), submitOne(cell)];
  release();
  await later;
  expect(await Promise.race([read, turns()])).toBeUndefined();
  feed(fed.mock.calls[0][0]);
  expect(await read).toEqual([(await earlier).jobId]);
});

test("a query that is confirmed as its writer steps down still waits for what was acknowledged", async () => {
  const log = createMemoryLog();
  const cell = await open(log);
  await submitOne(cell);
  const [acknowledged, endsAt] = [cell.engine.position, log.endsAt.bind(log)];
  vi.spyOn(log, "endsAt").mockImplementationOnce((head) =>
    endsAt(head).finally(() => cell.engine.stepDown("another was chosen")),
  );
  expect(await cell.engine.horizon()).toBeGreaterThanOrEqual(acknowledged);
});

test.each([true, false])(
  "after an append of unknown outcome (landed: %s), a retry has one effect",
  async (landed) => {
    const log = createMemoryLog();
    const cell = await open(log);
    const append = log.append.bind(log);
    vi.spyOn(log, "append").mockImplementationOnce(async (...args) => {
      if (landed) await append(...args);
      throw new Error("timed out");
    });
    await expect(submitOne(cell, "c")).rejects.toMatchObject({ code: "unavailable" });
    await recovered(cell);
    const { jobId, duplicate } = await submitOne(cell, "c");
    expect(duplicate).toBe(landed);
    expect(await storedIds(cell)).toEqual([jobId]);
  },
);

test("a throw in decide fails one command; a throw in evolve discards all that is uncommitted", async () => {
  const cell = await open(createMemoryLog());
  const thrown = cell.engine.execute(ADMIN, () => JSON.parse("{"));
  const [kept] = await Promise.all([submitOne(cell), expect(thrown).rejects.toThrow(SyntaxError)]);

  const impossible = record([jobEvent("unknown", { case: "jobEnded", value: {} })]);
  const results = await Promise.allSettled([submitOne(cell), cell.engine.execute(ADMIN, () => impossible)]);
  expect(results).toMatchObject(Array(2).fill({ reason: { code: "unavailable" } }));
  await recovered(cell);
  expect(await storedIds(cell)).toEqual([kept.jobId]);
  expect(await cell.engine.read(({ jobs }) => [...jobs.byId.keys()])).toEqual([kept.jobId]);
});

test("a writer that has been deposed answers nothing from its old state, and stops", async () => {
  const records: Uint8Array[] = [];
  const old = await open(createMemoryLog(records));
  await storedIds(old);
  await submitOne(await open(createMemoryLog(records)));
  await expect(storedIds(old)).rejects.toMatchObject({ code: "unavailable" });
  expect((await old.failed).message).toMatch("The server at http://s1 has taken over");
});

test("a client id is found in memory while the projector is behind", async () => {
  const models = createMemoryReadModels();
  const cell = await open(createMemoryLog(), models);
  const feed = vi.spyOn(models, "feed").mockImplementation(() => {});
  const first = await submitOne(cell, "c");
  // It is decided at once. Only its number waits for the read models.
  const second = submitOne(cell, "c");
  expect(await cell.engine.read(({ jobs }) => jobs.byId.size)).toBe(1);
  await turns();
  const held = [...feed.mock.calls];
  feed.mockRestore();
  for (const args of held) models.feed(...args);
  expect(await second).toEqual({ jobId: first.jobId, duplicate: true, number: 1 });
});

test("a reader stops at an event that it does not know, and names its position", async () => {
  const log = createMemoryLog();
  await log.append(START, [
    toBinary(EventSchema, create(EventSchema, { area: { case: "jobs", value: {} } })),
  ]);
  await expect(open(log)).rejects.toThrow("position 1 was written by a newer Muster");
});

test("a tail has no gap or repeat where catching up meets new events, and resumes from any position", async () => {
  const cell = await open(createMemoryLog());
  const read = async (after: number, last: number) => {
    const positions: number[] = [];
    for await (const page of tail(cell, { filter: {}, after, signal: new AbortController().signal })) {
      positions.push(...page.entries.map(({ position }) => position));
      if (page.position >= last) return positions;
    }
  };
  await submit(cell, ADMIN, { jobs: Array.from({ length: 1_200 }, () => newJob()) });
  const last = cell.engine.position + 50;
  const tails = [0, 700, last - 50].map(async (after) => [after, await read(after, last)] as const);
  for (let count = 0; count < 50; count++) await submitOne(cell);
  for (const [after, positions] of await Promise.all(tails)) {
    expect(positions).toEqual(Array.from({ length: last - after }, (_, index) => after + 1 + index));
  }
});

test("a command on a large job set goes in steps, each with the events that it sets off", async () => {
  const cell = await open(createMemoryLog());
  await submit(cell, ADMIN, { jobs: Array.from({ length: 1_200 }, () => newJob()) });
  const batches: string[][] = [];
  cell.engine.on("commit", (entries) => batches.push(entries.map(({ event }) => kindOf(event))));
  expect(await steerJobs(cell, ADMIN, { queue: "default", jobSet: "default" }, cancel(""))).toHaveLength(
    1_200,
  );
  const count = (kinds: string[], kind: string) => kinds.filter((each) => each === kind).length;
  expect(batches.map((kinds) => [count(kinds, "jobCancelRequested"), count(kinds, "jobEnded")])).toEqual([
    [500, 500],
    [500, 500],
    [200, 200],
  ]);
});

test.each([0, 2])("a writer whose log is cut to %i records stops, and names the position", async (kept) => {
  const records: Uint8Array[] = [];
  const cell = await open(createMemoryLog(records));
  for (let count = 0; count < 3; count++) await submitOne(cell);
  records.length = kept;
  await expect(storedIds(cell)).rejects.toMatchObject({ code: "unavailable" });
  expect((await cell.failed).message).toMatch(/has lost data.* position 5 /);
  await expect(submitOne(cell)).rejects.toMatchObject({ code: "unavailable" });
  expect(records).toHaveLength(kept);
});
