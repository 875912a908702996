import fc from "fast-check";
import { expect, test } from "vitest";
import { CoordinatorState, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { decideCall, type TaskCall } from "../coordination/calls.js";
import { failCoordinator } from "../coordination/lifecycle.js";
import { simulatedCoordination } from "../coordination/testing/simulated.js";
import { expireRound, expireTasks } from "../coordination/timeouts.js";
import { record } from "../decision.js";
import { cancel } from "../jobs/steer.js";
import { Refusal } from "../refusal.js";
import { Random } from "./testing/area.js";
import { World } from "./testing/world.js";

function gang(ranks: number, registered = ranks, retries = 0) {
  const world = new World();
  world.addNode("n", 8);
  const jobId = world.submit({ ranks, spec: { jax: true, retries } });
  const [coordinator] = world.state.coordinators.values();
  const call = (made: TaskCall) =>
    world.run((state, context) =>
      decideCall(state.coordinators, context, { coordinatorId: coordinator.id, peer: "p" }, made),
    );
  for (let task = 0; task < registered; task++) call({ kind: "register", task, incarnation: 7n });
  const events = () =>
    world.events.flatMap(({ area }) => (area.case === "coordination" ? area.value.kind : []));
  return {
    ...{ world, jobId, coordinator, call },
    meet: (task: number, name = "b", members = []) =>
      call({ kind: "barrier", task, name, counter: 0n, timeoutMs: 5n, members }),
    timeOut: () =>
      world.run(() => record(expireRound(coordinator, [...coordinator.barriers.values()][0].round))),
    blame: () => events().find((kind) => kind.case === "errorPropagated")?.value.blame,
    end: () => events().find((kind) => kind.case === "coordinatorEnded")?.value.state,
  };
}

test("a rank's exit fails its coordinator at once, and the retry gets a new one", () => {
  const { world, jobId, coordinator, call, blame } = gang(3, 3, 1);
  const exit = { cause: Cause.EXIT_CODE, containers: [{ exitCode: 137, signal: "SIGKILL" }] };
  world.report(jobId, 2, { start: {}, exit });
  expect(call({ kind: "poll", task: 0 })).toMatchObject({ error: { task: 2 } });
  expect(blame()).toMatchObject({ trouble: Trouble.KILLED, tasks: [2] });
  world.confirmStops();
  expect(
    [...world.state.coordinators.values()].map(({ id, run }) => [id === coordinator.id, run?.attempt]),
  ).toEqual([[false, 2]]);
});

test("the last pod's failure is still blamed", () => {
  const { world, jobId, blame, end } = gang(1);
  world.fail(jobId);
  expect([blame()?.trouble, end()]).toEqual([Trouble.EXITED, CoordinatorState.FAILED]);
});

test("ranks that die of a barrier's timeout are not blamed: the late one is", () => {
  const { world, jobId, meet, timeOut, blame } = gang(3);
  meet(0);
  meet(1);
  timeOut();
  world.fail(jobId, 0);
  expect(blame()).toMatchObject({ trouble: Trouble.LATE, tasks: [2] });
});

test.for([
  [[0, 1, 2], [7, 7, 8], [2], 'rank 2 at barrier "sync8", but ranks 0, 1 at barrier "sync7"'],
  [[2, 1, 0], [7, 7, 8], [2], 'rank 2 at barrier "sync8", but ranks 0, 1 at barrier "sync7"'],
  [[1, 0], [7, 8], [0, 1], 'rank 0 at barrier "sync7", and rank 1 at barrier "sync8"'],
  [
    [0, 1, 2, 3],
    [6, 7, 7, 8],
    [0, 3],
    'rank 0 at barrier "sync6", and rank 3 at barrier "sync8", but ranks 1, 2 at barrier "sync7"',
  ],
])("ranks %j that wait at the barriers %j have diverged", ([order, steps, tasks, where]) => {
  const { world, jobId, coordinator, meet, timeOut, blame } = gang(order.length);
  for (const task of order) meet(task, `sync${steps[task]}`);
  while (coordinator.barriers.size > 0) timeOut();
  world.fail(jobId, 0);
  expect(blame()).toMatchObject({
    trouble: Trouble.DIVERGED,
    tasks,
    message: `the ranks waited at different barriers: ${where}`,
  });
});

test("a rank that waits at a barrier of its own group is only late", () => {
  const { world, jobId, meet, timeOut, blame } = gang(3);
  meet(0, "all");
  meet(1, "pair", [1, 2]);
  timeOut();
  world.fail(jobId, 0);
  expect(blame()).toMatchObject({ trouble: Trouble.LATE, tasks: [1, 2] });
});

test("a rank that misses a barrier because it is shutting down has raised", () => {
  const { world, jobId, call, meet, timeOut, blame } = gang(3);
  meet(0);
  meet(2);
  call({ kind: "shutdown", task: 1 });
  timeOut();
  world.fail(jobId, 0);
  expect(blame()).toMatchObject({ trouble: Trouble.RAISED, tasks: [1] });
});

test.for(["hangs", "exits with 0", "exits with 3"])(
  "a rank that %s before it registers never started",
  (how) => {
    const { world, jobId, timeOut, blame } = gang(3, 2);
    if (how === "hangs") timeOut();
    else if (how === "exits with 0") world.report(jobId, 2, { start: {}, exit: { exitCode: 0 } });
    else world.fail(jobId, 2);
    expect(blame()).toMatchObject({ trouble: Trouble.NEVER_STARTED, tasks: [2] });
    world.confirmStops();
    expect(world.job(jobId).state).toBe(JobState.FAILED);
  },
);

test("a silent rank, or a person, stops the run", () => {
  const [silent, hung] = [gang(2), gang(2)];
  silent.world.run(() => record(expireTasks(silent.coordinator, [1], new Set())));
  hung.world.run((state, context) =>
    failCoordinator(state.coordinators, context, hung.coordinator.id, "stuck"),
  );
  const failures = [silent, hung].map(({ world, jobId }) => {
    world.confirmStops();
    return world.job(jobId).failure;
  });
  expect(failures).toMatchObject([
    { cause: Cause.GANG, pod: 1, message: "rank 1 fell silent: no heartbeat came for 100 s" },
    { cause: Cause.GANG, message: "admin failed the coordinator: stuck" },
  ]);
});

test("a run that is being stopped keeps its coordinator, so that its ranks can agree on a last checkpoint", () => {
  const { world, jobId, coordinator, meet, end } = gang(2);
  world.steer({ jobIds: [jobId] }, cancel(""));
  meet(0);
  meet(1);
  expect([coordinator.failure, meet(0)]).toMatchObject([undefined, { error: undefined, ended: {} }]);
  world.confirmStops();
  expect(end()).toBe(CoordinatorState.STOPPED);
});

test("a run's second program starts with no keys and no rounds", () => {
  const { call, meet } = gang(2);
  call({ kind: "insert", key: "k", value: Uint8Array.of(1), overwrite: false });
  for (const task of [0, 1]) meet(task);
  for (const task of [0, 1]) call({ kind: "shutdown", task });
  for (const task of [0, 1]) call({ kind: "register", task, incarnation: 8n });
  expect(call({ kind: "tryGet", key: "k" })).toMatchObject({ error: { code: 5 } });
  expect(meet(0)).toHaveProperty("topic");
});

test("whatever tasks and pods do, the invariants hold, replay agrees, and nothing stays in memory", () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      const [world, random] = [new World(), new Random(seed)];
      world.addNode("n", 4);
      for (let step = 0; step < 120; step++) {
        const job = random.pick(world.state.jobs.byId.values());
        const pod = random.pick(job?.run?.pods.filter(({ phase }) => phase !== "exited") ?? []);
        const cause = random.pick([Cause.UNSPECIFIED, Cause.EXIT_CODE, Cause.CANCELLED]);
        try {
          if (!job && random.chance(0.05))
            world.submit({ ranks: 1 + random.int(3), spec: { jax: true, retries: 1 } });
          else if (pod && random.chance(0.05)) world.fail(pod.jobId, pod.pod, cause);
          else world.run((state, context) => simulatedCoordination.command(state, context, random));
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
        }
        simulatedCoordination.check(world.state);
      }
      expect(world.replayed().coordinators).toEqual(world.state.coordinators);
      const keys = world.events.map(({ retryKey }) => retryKey).filter(Boolean);
      expect(new Set(keys).size).toBe(keys.length);
      while (world.placed().length > 0) world.finish(world.placed()[0]);
      for (const _ of [...world.state.coordinators]) {
        world.run((state, context) => simulatedCoordination.finish?.(state, context) ?? record([]));
      }
      expect(world.state.coordinators.size).toBe(0);
    }),
    { numRuns: 100, endOnFailure: true },
  );
});
