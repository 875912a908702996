import { BarrierKind } from "../../gen/muster/v1/coordination_pb.js";
import type { Context, Decision } from "../decision.js";
import { DONE, type Outcome, outcome, refuse, SHUT_DOWN } from "./answers.js";
import { askWhoIsAlive, type BarrierCall, cancelBarrier, shareDevices, waitAtBarrier } from "./barriers.js";
import { keyOf, recorded, Status } from "./events.js";
import { type KeyCall, useKey } from "./keys.js";
import { barrierKey, wireNames } from "./names.js";
import { roundOutcome } from "./rounds.js";
import { type Coordinator, type Coordinators, taskOf } from "./state.js";
import { heartbeat, pollForError, register, reportError, resetTask, shutDown, taskStates } from "./tasks.js";

/** A call of the coordination service, in neither dialect. Its tasks exist, but for a barrier's members. */
export type TaskCall =
  | KeyCall
  | ({ readonly kind: "barrier" } & BarrierCall)
  | { readonly kind: "states"; readonly tasks: readonly number[]; readonly seen?: bigint }
  | ({ readonly task: number } & (
      | { readonly kind: "register"; readonly incarnation: bigint; readonly recoverable?: boolean }
      | { readonly kind: "heartbeat"; readonly incarnation: bigint }
      | { readonly kind: "poll" | "shutdown" | "reset" }
      | { readonly kind: "report"; readonly code: number; readonly message: string }
      | { readonly kind: "cancel"; readonly name: string; readonly counter: bigint }
      | { readonly kind: "alive"; readonly members: readonly number[] }
      | { readonly kind: "devices"; readonly devices: Uint8Array }
    ));

export interface Origin {
  readonly coordinatorId: string;
  /** The caller's connection. */
  readonly peer: string;
  /** Who the caller says it is, in the dialect that says so on every call. */
  readonly claim?: { readonly task: number; readonly incarnation: bigint } | undefined;
}

const HARMLESS = new Set<TaskCall["kind"]>([
  "heartbeat",
  "poll",
  "get",
  "tryGet",
  "list",
  "states",
  "cancel",
]);

/** The state shows that a task's first registration, or its arrival where it is missing, is new. */
function mayBeRepeat(coordinator: Coordinator | undefined, call: TaskCall): boolean {
  if (!coordinator || (call.kind !== "register" && call.kind !== "barrier")) return !HARMLESS.has(call.kind);
  const { phase, registrations } = taskOf(coordinator, call.task);
  if (coordinator.generation > 0) return true;
  if (call.kind === "register") return registrations > 0;
  const open = coordinator.barriers.get(barrierKey({ kind: BarrierKind.NAMED, name: call.name }));
  const isAwaited = open?.round.counter === call.counter && open.missing.has(call.task);
  return !(isAwaited && phase === "connected" && registrations === 1);
}

/** The outcome of a call that has had its effect, and has been sent again. */
function repeated(context: Context, id: string): Outcome | undefined {
  const kind = recorded(context, keyOf.call(id, context));
  switch (kind?.case) {
    case undefined:
      return undefined;
    case "taskRegistered":
    case "taskArrived":
    case "taskCameLate":
      return kind.value.round ? roundOutcome(context, id, kind.value.round, kind.value.task) : DONE;
    case "keySet":
      return { value: kind.value.value };
    default:
      return DONE;
  }
}

function afterEnd(context: Context, id: string, { kind }: TaskCall): Decision<Outcome> {
  const end = recorded(context, keyOf.end(id));
  const error = end?.case === "coordinatorEnded" ? end.value.error : undefined;
  // JAX would try again until its deadline after ABORTED.
  if (kind === "register") {
    return refuse(
      Status.FAILED_PRECONDITION,
      `coordinator ${id} has ended${error ? `: ${error.message}` : ""}`,
    );
  }
  if (error) return outcome({ error });
  if (kind === "heartbeat") return outcome(DONE);
  if (kind === "poll") return outcome(SHUT_DOWN);
  return refuse(
    kind === "get" ? Status.CANCELLED : Status.FAILED_PRECONDITION,
    `coordinator ${id} has finished`,
  );
}

/** A claim's task is not to be trusted without its incarnation: JAX leaves it at 0. */
function callerOf({ tasks, peers }: Coordinator, { claim, peer }: Origin): number | undefined {
  return claim && tasks[claim.task]?.incarnation === claim.incarnation ? claim.task : peers.get(peer);
}

function decideLive(coordinator: Coordinator, context: Context, origin: Origin, call: TaskCall) {
  switch (call.kind) {
    case "register":
      return register(coordinator, context, { peer: origin.peer, recoverable: undefined, ...call });
    case "heartbeat":
      return heartbeat(coordinator, context, call);
    case "poll":
      return pollForError(coordinator, call.task);
    case "shutdown":
      return shutDown(coordinator, context, call.task);
    case "reset":
      return resetTask(coordinator, context, call.task);
    case "report":
      return reportError(coordinator, context, call);
    case "barrier":
      return waitAtBarrier(coordinator, context, call);
    case "cancel":
      return cancelBarrier(coordinator, context, call);
    case "alive":
      return askWhoIsAlive(coordinator, context, call);
    case "devices":
      return shareDevices(coordinator, context, call);
    case "states":
      return taskStates(coordinator, call.tasks, call.seen);
    default:
      return useKey(coordinator, context, call, callerOf(coordinator, origin));
  }
}

export function decideCall(
  coordinators: Coordinators,
  context: Context,
  origin: Origin,
  call: TaskCall,
): Decision<Outcome> {
  const { coordinatorId: id, claim } = origin;
  const coordinator = coordinators.get(id);
  const earlier = mayBeRepeat(coordinator, call) ? repeated(context, id) : undefined;
  if (earlier) return outcome(earlier);
  if (!coordinator) return afterEnd(context, id, call);
  if (coordinator.config.forceDisable) {
    return refuse(Status.FAILED_PRECONDITION, `coordinator ${id} is disabled: its config has force_disable`);
  }
  if (claim && "task" in call && call.kind !== "heartbeat") {
    const { registrations, incarnation } = taskOf(coordinator, call.task);
    if (registrations > 1 && incarnation !== claim.incarnation) {
      return refuse(
        Status.ABORTED,
        `another process has registered as ${wireNames(coordinator.config, [call.task])}`,
      );
    }
  }
  return decideLive(coordinator, context, origin, call);
}
