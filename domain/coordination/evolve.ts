import { create } from "@bufbuild/protobuf";
import {
  type BarrierEnded,
  BarrierKind,
  type BarrierOpened,
  type CoordinationEvent,
  CoordinatorConfigSchema,
  type CoordinatorCreated,
  Departure,
  type ErrorPropagated,
  type TaskError,
  type TaskLeft,
  type TaskRegistered,
} from "../../gen/muster/v1/coordination_pb.js";
import { type Kind, Status } from "./events.js";
import { createKeyStore, putKey, removeTree } from "./key-store.js";
import { barrierKey, type Round } from "./names.js";
import {
  type Barrier,
  type Coordinator,
  type Coordinators,
  isMember,
  membersOf,
  type Phase,
  type Task,
  taskOf,
} from "./state.js";

/** Added to the timeouts that may pass between a barrier's failure and the failure that it leads to. */
const SUSPICION_MARGIN_MS = 60_000;

export function evolveCoordination(
  coordinators: Coordinators,
  { coordinatorId: id, kind }: CoordinationEvent,
  timeMs: number,
): void {
  if (kind.case === "tasksHeard") return;
  if (kind.case === "coordinatorCreated") {
    coordinators.set(id, createCoordinator(id, kind.value));
    return;
  }
  const coordinator = coordinators.get(id);
  if (!coordinator) throw new Error(`${kind.case} for coordinator ${id}, which is not live`);
  if (kind.case === "coordinatorEnded") coordinators.delete(id);
  else evolveOne(coordinator, kind, timeMs);
}

function createCoordinator(id: string, { owner, run, port, ...created }: CoordinatorCreated): Coordinator {
  const config = create(CoordinatorConfigSchema, created.config);
  const newTask = (job: string): Task => ({
    phase: "new",
    incarnation: 0n,
    registrations: 0,
    peer: "",
    inRecoverableJob: config.recoverableJobs.includes(job),
    recoverable: false,
    error: undefined,
    timedOut: false,
    exited: false,
    leftMs: 0,
  });
  const tasks = config.coordinatedJobList.flatMap(({ name, numTasks }) =>
    Array.from({ length: numTasks }, () => newTask(name)),
  );
  return {
    ...{ id, config, owner, run, port, tasks },
    tally: { new: tasks.length, registering: 0, connected: 0, left: 0, failed: 0 },
    peers: new Map(),
    barriers: new Map(),
    keys: createKeyStore(),
    version: 0,
    generation: 0,
    rounds: 0n,
    assembled: false,
    polled: false,
    failure: undefined,
    suspicion: undefined,
  };
}

function evolveOne(coordinator: Coordinator, kind: Kind, timeMs: number): void {
  switch (kind.case) {
    case "coordinatorCleared":
      Object.assign(coordinator, { keys: createKeyStore(), assembled: false, suspicion: undefined });
      coordinator.generation++;
      for (const [index, task] of coordinator.tasks.entries()) {
        task.registrations = 0;
        move(coordinator, index, "new");
      }
      break;
    case "taskRegistered":
      register(coordinator, kind.value);
      break;
    case "taskLeft":
      leave(coordinator, kind.value, timeMs);
      break;
    case "tasksFailed":
      for (const index of kind.value.blame?.tasks ?? []) {
        move(coordinator, index, "failed", kind.value.error).timedOut = kind.value.timedOut;
      }
      break;
    case "pollingBegan":
      coordinator.polled = true;
      break;
    case "errorPropagated":
      propagate(coordinator, kind.value);
      break;
    case "barrierOpened":
      open(coordinator, kind.value);
      break;
    case "taskArrived":
      arrive(coordinator, kind.value.round, kind.value.task, kind.value.devices);
      break;
    case "taskCameLate":
      if (!kind.value.round) taskOf(coordinator, kind.value.task).incarnation = kind.value.incarnation;
      break;
    case "barrierEnded":
      endRound(coordinator, kind.value, timeMs);
      break;
    case "keySet": {
      const { key, value, task } = kind.value;
      const incarnation = task === undefined ? 0n : taskOf(coordinator, task).incarnation;
      // A copy, since a decoded field is a view that would keep its whole batch.
      putKey(coordinator.keys, key, { value: new Uint8Array(value), task, incarnation });
      break;
    }
    case "keyDeleted":
      removeTree(coordinator.keys, kind.value.key);
      break;
  }
}

function awaits({ round }: Pick<Barrier, "round">, { phase }: Task): boolean {
  if (round.kind === BarrierKind.ALIVE) return phase === "connected";
  return round.kind !== BarrierKind.SHUTDOWN || phase !== "left";
}

/** A process that has gone, or been replaced, no longer counts as having arrived anywhere. */
function move(coordinator: Coordinator, index: number, phase: Phase, error?: TaskError): Task {
  const task = taskOf(coordinator, index);
  coordinator.tally[task.phase]--;
  coordinator.tally[phase]++;
  coordinator.version++;
  Object.assign(task, { phase, error, timedOut: false });
  for (const barrier of coordinator.barriers.values()) {
    if (!isMember(barrier.members, index)) continue;
    barrier.arrived.delete(index);
    if (awaits(barrier, task)) barrier.missing.add(index);
    else barrier.missing.delete(index);
  }
  return task;
}

function forgiveIfRecovered(coordinator: Coordinator): void {
  if (coordinator.tally.failed === 0 && !coordinator.run) coordinator.failure = undefined;
}

function register(coordinator: Coordinator, registered: TaskRegistered): void {
  const { task: index, incarnation, peer, recoverable, round } = registered;
  const task = move(coordinator, index, round ? "registering" : "connected");
  if (coordinator.peers.get(task.peer) === index) coordinator.peers.delete(task.peer);
  coordinator.peers.set(peer, index);
  Object.assign(task, { incarnation, peer, recoverable });
  task.registrations++;
  forgiveIfRecovered(coordinator);
  if (round) arrive(coordinator, round, index);
}

function leave(coordinator: Coordinator, { task: index, departure }: TaskLeft, timeMs: number): void {
  const task = move(coordinator, index, departure === Departure.RESET ? "new" : "left");
  task.leftMs = timeMs;
  task.exited = departure === Departure.EXIT;
  if (departure !== Departure.RESET) return;
  if (coordinator.tally.new === coordinator.tasks.length) coordinator.assembled = false;
  forgiveIfRecovered(coordinator);
}

function propagate(coordinator: Coordinator, { error, blame, failsAll }: ErrorPropagated): void {
  coordinator.failure ??= error && blame && { error, blame };
  if (!failsAll) return;
  // Their arrivals stand, so that the rounds that now end show who was waiting.
  for (const task of coordinator.tasks) {
    if (task.phase === "left" || task.phase === "failed") continue;
    coordinator.tally[task.phase]--;
    coordinator.tally.failed++;
    Object.assign(task, { phase: "failed", error });
  }
  coordinator.version++;
}

function open(coordinator: Coordinator, { round, members, timeoutMs }: BarrierOpened): void {
  if (!round) throw new Error("a barrier opened with no round");
  const missing = membersOf(coordinator, members).filter((index) =>
    awaits({ round }, taskOf(coordinator, index)),
  );
  if (round.kind !== BarrierKind.NAMED) coordinator.rounds++;
  coordinator.barriers.set(barrierKey(round), {
    round,
    members,
    timeoutMs: timeoutMs === undefined ? undefined : Number(timeoutMs),
    missing: new Set(missing),
    arrived: new Set(),
    devices: new Map(),
  });
}

function barrierOf({ id, barriers }: Coordinator, round: Round | undefined): Barrier {
  const barrier = round && barriers.get(barrierKey(round));
  if (!barrier) throw new Error(`coordinator ${id} has no such open barrier`);
  return barrier;
}

function arrive(
  coordinator: Coordinator,
  round: Round | undefined,
  task: number,
  devices?: Uint8Array,
): void {
  const barrier = barrierOf(coordinator, round);
  barrier.missing.delete(task);
  barrier.arrived.add(task);
  if (devices?.length) barrier.devices.set(task, new Uint8Array(devices));
}

function endRound(coordinator: Coordinator, ended: BarrierEnded, timeMs: number): void {
  const { round, arrived } = barrierOf(coordinator, ended.round);
  coordinator.barriers.delete(barrierKey(round));
  const [blame] = ended.blames;
  if (ended.error && round.kind === BarrierKind.REGISTER) {
    for (const index of arrived) move(coordinator, index, "failed", ended.error);
  } else if (ended.error) {
    const isSuspect =
      blame && round.kind === BarrierKind.NAMED && ended.error.code === Status.DEADLINE_EXCEEDED;
    if (!isSuspect || (coordinator.suspicion?.untilMs ?? 0) >= timeMs) return;
    const { heartbeatTimeoutInMs, shutdownBarrierTimeoutInMs } = coordinator.config;
    const untilMs = timeMs + Number(heartbeatTimeoutInMs + shutdownBarrierTimeoutInMs) + SUSPICION_MARGIN_MS;
    coordinator.suspicion = { blame, untilMs };
  } else if (round.kind === BarrierKind.REGISTER) {
    coordinator.assembled = true;
    for (const index of arrived) move(coordinator, index, "connected");
  } else if (round.kind === BarrierKind.SHUTDOWN) {
    for (const index of arrived) move(coordinator, index, "left").leftMs = timeMs;
  } else {
    coordinator.suspicion = undefined;
  }
}
