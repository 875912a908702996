import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { TfDataLossCause, TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import { Refusal } from "../refusal.js";
import { createState, evolve } from "../workflows/state.js";
import { Random } from "../workflows/testing/area.js";
import { World } from "../workflows/testing/world.js";
import { MAX_TASK_ID } from "./ids.js";
import { releaseClient } from "./iterations.js";
import { removeTask } from "./rounds.js";
import { tfDataArea } from "./testing/area.js";
import { Service } from "./testing/service.js";
import { checkWorkerList } from "./worker-list.js";

const { OFF, DYNAMIC, DATA } = TfDataSharding;

describe("workers", () => {
  test("with allowLoss an iteration ends without a dropped worker, and the log says what was lost", () => {
    const service = new Service();
    service.rules.allowLoss = true;
    for (const address of ["a:1", "b:1"]) service.beat(address);
    const job = service.job({ sharding: DYNAMIC });
    const client = service.join(job);
    service.split(client);
    service.complete("a:1");
    expect(service.tell(client).finished).toBe(false);
    service.drop("b:1");
    expect(service.tell(client)).toMatchObject({ finished: true, failure: "" });
    expect(service.kinds("tfDataTaskLost")).toMatchObject([{ workerAddress: "b:1", splitsLost: true }]);
    expect(service.workersOf(service.join(job, 2))).toEqual(["a:1"]);
    service.do(releaseClient, client);
    expect(service.tell(service.join(job))).toMatchObject({ finished: true, tasks: [] });
  });

  test.each([
    [
      "its splits",
      { sharding: DYNAMIC },
      {},
      "worker b:1 fell silent and was dropped; its unread splits were lost",
    ],
    ["its shard", { sharding: DATA }, {}, "worker b:1 fell silent and was dropped"],
    ["its copy", { sharding: OFF }, {}, "worker b:1 fell silent and was dropped"],
    ["a copy with no end", { sharding: OFF }, { cardinality: -1n }, ""],
  ])("a worker that takes with it %s", (_what, spec, dataset, failure) => {
    for (const restarts of [false, true]) {
      const service = new Service(["a:1", "b:1"]);
      for (const address of ["a:1", "b:1"]) service.beat(address);
      const client = service.join(service.job(spec, [3], dataset));
      service.tell(client);
      if (spec.sharding === DYNAMIC) service.split(client);
      if (restarts) service.beat("b:1");
      else service.drop("b:1");
      const restarted = failure.replace("fell silent and was dropped", "restarted, and began its task again");
      expect(service.tell(client).failure).toBe(restarts ? restarted : failure);
    }
  });

  test("a worker that never got its task loses nothing, but a shard with no worker is missed", () => {
    for (const sharding of [DYNAMIC, DATA]) {
      const service = new Service(["a:1", "b:1"]);
      service.rules.mayHaveReached = () => false;
      for (const address of ["a:1", "b:1"]) service.beat(address);
      const client = service.join(service.job({ sharding }));
      if (sharding === DYNAMIC) service.split(client);
      service.drop("b:1");
      service.complete("a:1");
      expect(service.tell(client).failure).toMatch(
        sharding === DATA ? /^1 of its 2 shards had no worker/ : /^$/,
      );
    }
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
    expect(service.beat("a:1").newTasks).toMatchObject([{ taskId }]);
    expect(service.kinds("tfDataTaskLost")).toMatchObject([{ taskId, cause: TfDataLossCause.RESTARTED }]);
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
    expect(service.do(removeTask, taskId, false, service.rules)).toBe(false);
    service.drop("a:1");
    expect(service.workersOf(first)).toEqual(["a:1"]);
    expect(service.do(removeTask, taskId, false, service.rules)).toBe(true);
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
    expect(sizes(service)).toEqual([0, 1, 1, 1]);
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
      const splits = world.events.flatMap(
        ({
          area: {
            value: { kind },
          },
        }) =>
          kind.case === "tfDataSplitsIssued" && !kind.value.again
            ? Array.from({ length: kind.value.count }, (_, offset) => {
                const { iterationId, provider, repetition, index } = kind.value;
                return [iterationId, provider, repetition, index + BigInt(offset)].join();
              })
            : [],
      );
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
      for (const { workers, jobs, iterations, clients, tasks } of world.state.tfData.pools.values())
        expect([workers, jobs, iterations, clients, tasks].map(({ size }) => size)).toEqual([0, 0, 0, 0, 0]);
    }),
    { numRuns: 60 },
  );
});
