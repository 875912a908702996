import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  TfDataJobSpecSchema,
  TfDataSharding,
  TfDataWorkerSpecSchema,
} from "../../gen/muster/v1/tf_data_pb.js";
import { summarize } from "../../infra/operations/wording/summarize.js";
import { Refusal } from "../refusal.js";
import { createState, evolve } from "../workflows/state.js";
import { Random } from "../workflows/testing/area.js";
import { World } from "../workflows/testing/world.js";
import { cleanUp } from "./clean-up.js";
import { registerDataset } from "./datasets.js";
import { MAX_TASK_ID } from "./ids.js";
import { hearClient, joinIteration, releaseClient } from "./iterations.js";
import { getOrCreateJob } from "./jobs.js";
import { removeTask } from "./rounds.js";
import { nextSplit } from "./splits.js";
import { newDataset, tfDataArea } from "./testing/area.js";
import { checkWorkerList } from "./worker-list.js";
import { completeTasks, dropWorkers, hearWorker } from "./workers.js";

const { OFF, DYNAMIC, DATA } = TfDataSharding;

class Service {
  world = new World();
  pool = this.world.state.tfData.current;

  constructor(readonly workerList = []) {}

  run(decide, ...args) {
    return this.world.run((_, context) => decide(this.pool, context, ...args));
  }
  do(decide, ...args) {
    return this.world.run(() => decide(this.pool, ...args));
  }
  job(spec, counts = [3], dataset = {}) {
    const datasetId = this.run(registerDataset, newDataset(counts, dataset));
    return this.run(getOrCreateJob, create(TfDataJobSpecSchema, { datasetId, sharding: OFF, ...spec }));
  }
  join(jobId, repetition = 1) {
    return this.run(joinIteration, { jobId, repetition, shardCount: this.workerList.length }).clientId;
  }
  beat(address, held = [], heldBefore = []) {
    const worker = create(TfDataWorkerSpecSchema, { address });
    return this.run(hearWorker, {
      worker,
      held: new Set(held),
      heldBefore: new Set(heldBefore),
      workerList: this.workerList,
    });
  }
  tell(client, rounds = {}) {
    return this.do(hearClient, client, rounds);
  }
  workersOf(client) {
    return this.tell(client).tasks.map(({ worker }) => worker.address);
  }
  split(client, repetition = 0, more = {}) {
    return this.run(nextSplit, {
      iterationId: this.tell(client).iterationId,
      provider: 0,
      repetition,
      ...more,
    });
  }
  complete(address) {
    this.do(completeTasks, address, [...this.pool.tasks.keys()]);
  }
  drop(address) {
    this.do(dropWorkers, new Map([[address, 0]]));
  }
  /** Lets time pass, in which no client is heard. */
  wait(ms, awakeMs = ms) {
    this.world.nowMs += ms;
    const sweep = {
      nowMs: this.world.nowMs,
      awakeMs,
      clientTimeoutMs: 100,
      retentionMs: 10_000,
      silenceOf: () => awakeMs,
    };
    for (let level = 0; level < 4; level++) this.do(cleanUp, sweep);
  }
  get story() {
    return this.world.events.map(summarize).join("\n");
  }
}

describe("splits", () => {
  test("follow the repetition that is asked for", () => {
    const service = new Service();
    const client = service.join(service.job({ sharding: DYNAMIC }, [2]));
    const answers = [0, 0, 0, 0, 1, 3, 1, 3, 3].map((repetition) => service.split(client, repetition));
    expect(answers).toEqual([0n, 1n, undefined, undefined, 0n, 0n, undefined, 1n, undefined]);
  });

  test("a call that a relay sends again gets the same split", () => {
    const service = new Service();
    const client = service.join(service.job({ sharding: DYNAMIC }));
    expect(["a", "b", "a", "c"].map((retryKey) => service.split(client, 0, { retryKey }))).toEqual([
      0n,
      1n,
      0n,
      2n,
    ]);
  });

  test("are refused where there are none", () => {
    const service = new Service();
    expect(() => service.split(service.join(service.job({})))).toThrow("not sharded dynamically");
    const dynamic = service.join(service.job({ sharding: DYNAMIC }));
    expect(() => service.split(dynamic, 0, { provider: 1 })).toThrow("the dataset has 1 source");
    expect(() => service.join(service.job({ sharding: DYNAMIC }, [], { unsplittable: "no" }))).toThrow(
      "cannot be sharded",
    );
  });
});

describe("workers", () => {
  test("an iteration ends without a dropped worker, and the log says what was lost", () => {
    const service = new Service();
    for (const address of ["a:1", "b:1"]) service.beat(address);
    const job = service.job({ sharding: DYNAMIC });
    const client = service.join(job);
    service.split(client);
    service.complete("a:1");
    expect(service.tell(client).finished).toBe(false);
    service.drop("b:1");
    expect(service.tell(client).finished).toBe(true);
    expect(service.story).toContain("worker b:1 fell silent and was dropped; its unread splits were lost");
    expect(service.workersOf(service.join(job, 2))).toEqual(["a:1"]);
    service.do(releaseClient, client);
    expect(service.tell(service.join(job))).toMatchObject({ finished: true, tasks: [] });
  });

  test("an iteration that has lost every worker waits for another", () => {
    const service = new Service();
    service.beat("a:1");
    const client = service.join(service.job({}));
    service.drop("a:1");
    expect(service.tell(client)).toMatchObject({ finished: false, tasks: [] });
    service.beat("b:1");
    service.complete("b:1");
    expect(service.tell(client).finished).toBe(true);
  });

  test("a worker that restarts gets the same task, and one that had completed gets none", () => {
    const service = new Service();
    service.join(service.job({}));
    const [{ taskId }] = service.beat("a:1").newTasks;
    service.beat("b:1");
    expect(service.beat("a:1", [], [taskId]).newTasks).toMatchObject([{ taskId }]);
    expect(service.story).toContain("worker a:1 restarted");
    service.complete("a:1");
    service.drop("a:1");
    expect(service.beat("a:1").newTasks).toEqual([]);
  });

  test("a task never gets an id that its worker holds from another log, and ids wrap below 2^31", () => {
    const service = new Service();
    Object.assign(service.pool.ids, { lastTask: MAX_TASK_ID - 1, taskInTerm: true });
    const job = service.job({});
    service.join(job);
    expect(service.beat("a:1", [MAX_TASK_ID, 2])).toMatchObject({
      newTasks: [{ taskId: 1 }],
      kept: new Set(),
    });
    expect(service.tell(service.join(job, 2)).tasks).toMatchObject([{ taskId: 3 }]);
  });

  test("static shards come from the list, and a dropped worker's place passes on", () => {
    const service = new Service(["b:%port%", "a:1", "b:7"]);
    service.join(service.job({ sharding: DATA }));
    const shardOf = (address) => service.beat(address).newTasks[0].shard;
    expect(["b:7", "b:8", "a:1"].map(shardOf)).toMatchObject([2, 0, 1].map((index) => ({ index, count: 3 })));
    expect(() => service.beat("c:1")).toThrow("is not in the server's --tf-data-workers");
    expect(() => service.beat("b:9")).toThrow("no free place");
    service.drop("b:8");
    expect(shardOf("b:9").index).toBe(0);

    const unlisted = new Service();
    expect(() => unlisted.join(unlisted.job({ sharding: DATA }))).toThrow(
      "needs a server started with --tf-data-workers",
    );
    expect(() => checkWorkerList(["a:1", "A:1"])).toThrow("listed twice");
    expect(() => checkWorkerList(["grpc://a:1"])).toThrow("is not HOST:PORT");
  });
});

describe("coordinated reads", () => {
  function twoConsumers() {
    const service = new Service();
    service.beat("a:1");
    const job = service.job({ name: "steps", consumers: 2 });
    return { service, first: service.join(job), second: service.join(job) };
  }

  test("a late worker starts in a round that every consumer waits for", () => {
    const { service, first, second } = twoConsumers();
    service.beat("b:1");
    expect(service.tell(first, { current: 10 })).toMatchObject({ blockRound: 12, tasks: { length: 1 } });
    expect(service.tell(first, { current: 11, blocked: 12 }).blockRound).toBe(12);
    expect(service.tell(second, { current: 13 }).blockRound).toBe(17);
    expect(service.tell(second, { current: 14, blocked: 17 }).blockRound).toBe(17);
    const agreed = { blockRound: undefined, tasks: [{ startingRound: 0 }, { startingRound: 17 }] };
    expect(service.tell(first, { current: 12, blocked: 12 })).toMatchObject(agreed);
    expect(service.tell(second, { current: 17, blocked: 17 })).toMatchObject(agreed);
  });

  test("a task leaves by consent, or without it once its worker is dropped", () => {
    const { service, first } = twoConsumers();
    const [{ taskId }] = service.tell(first).tasks;
    expect(service.do(removeTask, taskId, false)).toBe(false);
    service.drop("a:1");
    expect(service.workersOf(first)).toEqual(["a:1"]);
    expect(service.do(removeTask, taskId, false)).toBe(true);
    service.beat("a:1");
    expect(service.tell(first)).toMatchObject({ tasks: [], blockRound: 1 });
  });
});

describe("clean-up", () => {
  const sizes = ({ pool }) =>
    [pool.clients, pool.iterations, pool.jobs, pool.datasets].map(({ size }) => size);

  test("takes a silent client, then its iteration and job, and at last its dataset", () => {
    const service = new Service();
    service.tell(service.join(service.job({})));
    service.wait(100);
    expect(sizes(service)).toEqual([0, 1, 1, 1]);
    service.wait(5_000, 50);
    expect(sizes(service)).toEqual([0, 1, 1, 1]);
    service.wait(100);
    expect(sizes(service)).toEqual([0, 0, 0, 1]);
    service.wait(10_000);
    expect(sizes(service)).toEqual([0, 0, 0, 0]);
  });

  test("spares a client that has not begun to read, a named dynamic iteration and a named dataset", () => {
    const service = new Service();
    const job = service.job({ name: "shared", sharding: DYNAMIC }, [3], { datasetId: "mine" });
    const client = service.join(job);
    service.wait(1_000);
    expect(service.split(client)).toBe(0n);
    service.wait(1_000);
    service.wait(1_000);
    expect(service.split(service.join(job))).toBe(1n);
    service.wait(10_000);
    service.wait(10_000);
    expect(sizes(service)).toEqual([0, 0, 0, 1]);
  });
});

test("random commands keep the invariants, give no split twice, replay alike and can be cleaned up", () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      const [world, random] = [new World(), new Random(seed)];
      for (let step = 0; step < 300; step++) {
        world.nowMs += random.int(2);
        try {
          world.run((state, context) => tfDataArea.command(state, context, random));
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
        }
        tfDataArea.check(world.state);
      }
      const splits = world.events.map(summarize).filter((line) => line.includes("gave out split"));
      expect(new Set(splits).size).toBe(splits.length);
      const replayed = createState();
      for (const event of world.events) evolve(replayed, event);
      expect(replayed.tfData).toEqual(world.state.tfData);

      for (let more = true; more; ) {
        more = world.run((state, context) => {
          const events = tfDataArea.finish(state, context)?.events ?? [];
          return { events, result: events.length > 0 };
        });
      }
      const { workers, jobs, iterations, clients, tasks } = world.state.tfData.current;
      expect([workers, jobs, iterations, clients, tasks].map(({ size }) => size)).toEqual([0, 0, 0, 0, 0]);
    }),
    { numRuns: 60 },
  );
});
