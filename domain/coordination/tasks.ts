import { BarrierKind, Departure, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import type { Context, Decision, Draft } from "../decision.js";
import { DONE, type Outcome, outcome, POLL, refuse, SHUT_DOWN, topicOf, WATCH } from "./answers.js";
import { blameOn, coordinationEvent, keyOf, Status, taskError } from "./events.js";
import { taskNames, wireNames } from "./names.js";
import { arrival, currentRound, opening } from "./rounds.js";
import { type Coordinator, isTolerated, type Task, taskOf } from "./state.js";

const MAX_REPORT_LENGTH = 2048;

export interface Registration {
  readonly task: number;
  readonly incarnation: bigint;
  readonly peer: string;
  /** Undefined in the dialect that leaves it to the config. */
  readonly recoverable: boolean | undefined;
}

/** `what` completes a sentence that begins with the tasks' names. */
export interface Failing {
  readonly tasks: readonly number[];
  readonly trouble: Trouble;
  readonly code: number;
  readonly what: string;
  readonly timedOut?: boolean;
}

export function failTasks({ id, config }: Coordinator, failing: Failing, retryKey = ""): Draft {
  const { tasks, trouble, code, what, timedOut } = failing;
  const blame = blameOn(trouble, tasks, `${taskNames(config, tasks)} ${what}`);
  const error = taskError(code, `${wireNames(config, tasks)} ${what}`, tasks[0]);
  error.reported = trouble === Trouble.REPORTED;
  return coordinationEvent(id, { case: "tasksFailed", value: { blame, error, timedOut } }, retryKey);
}

export function leaving({ id }: Coordinator, task: number, departure: Departure, retryKey = ""): Draft {
  return coordinationEvent(id, { case: "taskLeft", value: { task, departure } }, retryKey);
}

function restarted(coordinator: Coordinator, task: number): Decision<Outcome> {
  const what = "was restarted: a process with another incarnation has called";
  const failed = failTasks(coordinator, {
    tasks: [task],
    trouble: Trouble.RESTARTED,
    code: Status.ABORTED,
    what,
  });
  const error = taskError(Status.ABORTED, `${wireNames(coordinator.config, [task])} ${what}`, task);
  return outcome({ error }, [failed]);
}

function aborted({ error }: Task): Outcome {
  return {
    error: error && { ...error, code: Status.ABORTED, message: `the task has failed: ${error.message}` },
  };
}

function admit(coordinator: Coordinator, context: Context, call: Registration): Decision<Outcome> {
  const { id, config, tally, tasks, run } = coordinator;
  const startsAfresh =
    run !== undefined && tally.left === tasks.length && !tasks.some(({ exited }) => exited);
  const waits = config.clusterRegisterWithBarrier && (startsAfresh || !coordinator.assembled);
  const generation = coordinator.generation + Number(startsAfresh);
  const round = waits ? { ...currentRound(coordinator, BarrierKind.REGISTER), generation } : undefined;
  const recoverable = call.recoverable ?? taskOf(coordinator, call.task).inRecoverableJob;
  const { task, incarnation, peer } = call;
  return outcome(round ? { topic: topicOf.round(round), task } : DONE, [
    ...(startsAfresh ? [coordinationEvent(id, { case: "coordinatorCleared", value: {} })] : []),
    ...(round
      ? opening(coordinator, round, { members: [], timeoutMs: config.clusterRegisterTimeoutInMs })
      : []),
    coordinationEvent(
      id,
      { case: "taskRegistered", value: { task, incarnation, peer, recoverable, round } },
      keyOf.call(id, context),
    ),
  ]);
}

export function register(coordinator: Coordinator, context: Context, call: Registration): Decision<Outcome> {
  const { id, config } = coordinator;
  const task = taskOf(coordinator, call.task);
  const isSame = task.incarnation === call.incarnation;
  const mayReturn = (isTolerated(task) || call.recoverable === true) && !coordinator.failure;
  if (task.phase === "registering" && isSame) {
    return outcome({
      topic: topicOf.round(currentRound(coordinator, BarrierKind.REGISTER)),
      task: call.task,
    });
  }
  if (task.phase === "connected" && isSame) return outcome(DONE);
  if (task.phase === "connected" && !mayReturn) return restarted(coordinator, call.task);
  if (task.phase === "failed" && !mayReturn && !(task.timedOut && config.allowNewIncarnationToReconnect)) {
    const value = { task: call.task, incarnation: call.incarnation };
    const isLate = task.registrations === 0 && task.incarnation === 0n && !isSame;
    return outcome(aborted(task), isLate ? [coordinationEvent(id, { case: "taskCameLate", value })] : []);
  }
  return admit(coordinator, context, call);
}

export function heartbeat(
  coordinator: Coordinator,
  { nowMs }: Context,
  call: { readonly task: number; readonly incarnation: bigint },
): Decision<Outcome> {
  const { config } = coordinator;
  const task = taskOf(coordinator, call.task);
  const isSame = task.incarnation === call.incarnation;
  if (!isSame && task.registrations > 0 && isTolerated(task)) return outcome(DONE);
  if (task.phase === "failed") return outcome(aborted(task));
  if (task.phase === "connected") return isSame ? outcome(DONE) : restarted(coordinator, call.task);
  if (task.leftMs > 0 && nowMs - task.leftMs <= config.heartbeatTimeoutInMs) return outcome(DONE);
  return refuse(Status.INVALID_ARGUMENT, `${wireNames(config, [call.task])} is not registered`);
}

function notConnected({ config }: Coordinator, task: number): Decision<Outcome> {
  return refuse(Status.FAILED_PRECONDITION, `${wireNames(config, [task])} is not connected`);
}

export function pollForError(coordinator: Coordinator, task: number): Decision<Outcome> {
  const { id, failure, polled } = coordinator;
  const { phase } = taskOf(coordinator, task);
  // JAX shuts down without waiting for its poll to arrive, and a relay sends polls again.
  if (phase === "left") return outcome(SHUT_DOWN);
  if (failure) return outcome({ error: failure.error });
  if (phase !== "connected") return notConnected(coordinator, task);
  return outcome(
    { topic: POLL, task },
    polled ? [] : [coordinationEvent(id, { case: "pollingBegan", value: {} })],
  );
}

export function shutDown(coordinator: Coordinator, context: Context, task: number): Decision<Outcome> {
  const { id, config, tasks, failure } = coordinator;
  const own = taskOf(coordinator, task);
  if (own.phase !== "connected" && own.phase !== "failed") return notConnected(coordinator, task);
  const timeoutMs = config.shutdownBarrierTimeoutInMs;
  if (timeoutMs === 0n || isTolerated(own)) {
    return outcome(DONE, [leaving(coordinator, task, Departure.SHUTDOWN, keyOf.call(id, context))]);
  }
  if (failure) return refuse(Status.INTERNAL, `the shutdown barrier failed: ${failure.error.message}`);
  const round = currentRound(coordinator, BarrierKind.SHUTDOWN);
  const isOpen = round.counter !== coordinator.rounds;
  const strict = isOpen ? [] : [...tasks.keys()].filter((index) => !isTolerated(taskOf(coordinator, index)));
  const members = strict.length === tasks.length ? [] : strict;
  return arrival(coordinator, context, { round, task }, { members, timeoutMs });
}

export function resetTask(coordinator: Coordinator, context: Context, task: number): Decision<Outcome> {
  const { phase } = taskOf(coordinator, task);
  if (phase !== "connected" && phase !== "failed") return notConnected(coordinator, task);
  return outcome(DONE, [leaving(coordinator, task, Departure.RESET, keyOf.call(coordinator.id, context))]);
}

export function reportError(
  coordinator: Coordinator,
  context: Context,
  { task, code, message }: { readonly task: number; readonly code: number; readonly message: string },
): Decision<Outcome> {
  if (code < Status.CANCELLED || code > Status.UNAUTHENTICATED) {
    return refuse(Status.INVALID_ARGUMENT, `${code} is not the code of an error`);
  }
  if (taskOf(coordinator, task).phase !== "connected") return notConnected(coordinator, task);
  const what = `reported an error: ${message.slice(0, MAX_REPORT_LENGTH)}`;
  const failing = { tasks: [task], trouble: Trouble.REPORTED, code, what };
  return outcome(DONE, [failTasks(coordinator, failing, keyOf.call(coordinator.id, context))]);
}

/** With the present version, it waits for the next. */
export function taskStates(
  coordinator: Coordinator,
  tasks: readonly number[],
  seen?: bigint,
): Decision<Outcome> {
  const { version } = coordinator;
  if (seen === BigInt(version)) return outcome({ topic: WATCH });
  const views = tasks.map((task) => {
    const { phase, incarnation, error, recoverable } = taskOf(coordinator, task);
    return { task, phase, incarnation, error, recoverable };
  });
  return outcome({ tasks: views, version });
}
