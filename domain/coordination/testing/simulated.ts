import assert from "node:assert/strict";
import { create } from "@bufbuild/protobuf";
import {
  BarrierKind,
  type CoordinatorConfig,
  CoordinatorConfigSchema,
} from "../../../gen/muster/v1/coordination_pb.js";
import { type Context, type Decision, record } from "../../decision.js";
import type { Random, SimulatedArea } from "../../workflows/testing/area.js";
import { decideCall, type TaskCall } from "../calls.js";
import { entryBytes, keysUnder } from "../key-store.js";
import { createCoordinator, deleteCoordinator, failCoordinator } from "../lifecycle.js";
import { breakage } from "../rounds.js";
import { type Coordinator, type Coordinators, isMember, taskOf } from "../state.js";
import { expireRound, expireTasks, retireIfAbandoned } from "../timeouts.js";

const KEYS = ["a", "/a//b", "a/b/c", "n", ""];
const MAX_LIVE = 2;

function randomConfig(random: Random): CoordinatorConfig {
  const jobs = ["worker", "ps"].slice(0, 1 + random.int(2));
  return create(CoordinatorConfigSchema, {
    coordinatedJobList: jobs.map((name) => ({ name, numTasks: 1 + random.int(2) })),
    recoverableJobs: jobs.filter(() => random.chance(0.4)),
    clusterRegisterWithBarrier: random.chance(0.6),
    shutdownBarrierTimeoutInMs: random.chance(0.6) ? 1000n : 0n,
    agentDestructionWithoutShutdown: random.chance(0.1),
    allowNewIncarnationToReconnect: random.chance(0.3),
    pollForErrorFromServiceAtStartup: random.chance(0.7),
  });
}

function randomCall(coordinator: Coordinator, random: Random): TaskCall {
  const task = random.int(coordinator.tasks.length);
  const own = taskOf(coordinator, task);
  const incarnation = own.incarnation + BigInt(own.phase !== "connected" || random.chance(0.1));
  const [key, name, counter] = [random.pick(KEYS) ?? "", random.pick("xy") ?? "", BigInt(random.int(3))];
  const members = random.chance(0.8) ? [...coordinator.tasks.keys()] : [task, random.int(2) - 1];
  const register = {
    kind: "register",
    task,
    incarnation,
    recoverable: random.pick([undefined, false]),
  } as const;
  const barrier = { kind: "barrier", task, name, counter, timeoutMs: 1000n, members } as const;
  const calls: TaskCall[] = [
    ...[register, barrier, barrier, barrier, barrier],
    { kind: "heartbeat", task, incarnation },
    { kind: "poll", task },
    { kind: "shutdown", task },
    { kind: "alive", task, members },
    { kind: "devices", task, devices: Uint8Array.of(task) },
    { kind: "cancel", task, name, counter },
    random.chance(0.5) ? { kind: "reset", task } : { kind: "report", task, code: 13, message: "oops" },
    { kind: "insert", key, value: Uint8Array.of(49), overwrite: random.chance(0.5) },
    { kind: "increment", key, by: 2n },
    { kind: random.pick(["get", "list", "delete"] as const) ?? "get", key },
  ];
  return own.phase === "new" && random.chance(0.7) ? register : (random.pick(calls) ?? register);
}

function command(coordinators: Coordinators, context: Context, random: Random): Decision<unknown> {
  const coordinator = random.pick(coordinators.values());
  if (!coordinator || (coordinators.size < MAX_LIVE && random.chance(0.05))) {
    return createCoordinator(coordinators, context, randomConfig(random));
  }
  const { id, tasks, barriers } = coordinator;
  const round = random.pick(barriers.values())?.round;
  if (round && random.chance(0.08)) return record(expireRound(coordinator, round));
  if (random.chance(0.03)) return record(expireTasks(coordinator, [random.int(tasks.length)], new Set([0])));
  if (random.chance(0.05)) return record(retireIfAbandoned(coordinator));
  if (random.chance(0.015)) return failCoordinator(coordinators, context, id, "hung");
  // Now and then a call has the id of an earlier one, as one does that a relay sends again.
  const call = randomCall(coordinator, random);
  const caller = { ...context.caller, requestId: `${Object.values(call).join("/")}.${random.int(5)}` };
  const origin = { coordinatorId: id, peer: `peer-${random.int(3)}` };
  return decideCall(coordinators, { ...context, caller }, origin, call);
}

function check(coordinator: Coordinator): void {
  const { tasks, tally, barriers, keys, peers, run } = coordinator;
  for (const [phase, count] of Object.entries(tally)) {
    assert.equal(tasks.filter((task) => task.phase === phase).length, count, `the tally of ${phase} tasks`);
  }
  assert(run || tally.left < tasks.length, "a coordinator outlives its tasks");
  assert(peers.size <= tasks.length, "connections pile up");
  for (const barrier of barriers.values()) {
    assert(barrier.missing.size > 0, "a full round stays open");
    assert.equal(breakage(coordinator, barrier), undefined, "a round waits for a task that will not come");
    for (const task of barrier.arrived) {
      assert(isMember(barrier.members, task) && !barrier.missing.has(task), "an arrival is out of place");
    }
  }
  const registering = [...barriers.values()].find(({ round }) => round.kind === BarrierKind.REGISTER);
  assert.equal(tally.registering, registering?.arrived.size ?? 0, "a task registers outside the barrier");
  const bytes = [...keys.values].reduce((sum, [key, { value }]) => sum + entryBytes(key, value), 0);
  assert.equal(keys.bytes, bytes, "the store's size");
  for (const [directory, count] of keys.directories) assert.equal(keysUnder(keys, directory).length, count);
}

export const simulatedCoordination: SimulatedArea = {
  name: "coordination",
  command: ({ coordinators }, context, random) => command(coordinators, context, random),
  check({ coordinators, jobs }) {
    for (const coordinator of coordinators.values()) {
      const { id, run } = coordinator;
      assert(!run || jobs.byId.get(run.jobId)?.run?.id === id, "a coordinator outlives its run");
      check(coordinator);
    }
  },
  finish({ coordinators }, context) {
    const byHand = [...coordinators.values()].find(({ run }) => !run);
    return byHand && deleteCoordinator(coordinators, context, byHand.id);
  },
};
