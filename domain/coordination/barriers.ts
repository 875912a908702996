import { createHash } from "node:crypto";
import { BarrierKind } from "../../gen/muster/v1/coordination_pb.js";
import type { Context, Decision } from "../decision.js";
import { answerOf, DONE, type Outcome, outcome, refuse } from "./answers.js";
import { coordinationEvent, keyOf, Status, taskError } from "./events.js";
import { barrierKey, type Round, titleOf, UNKNOWN_TASK, wireNames } from "./names.js";
import { arrival, currentRound, endOf, failRound } from "./rounds.js";
import { type Barrier, type Coordinator, isMember, isTolerated, taskOf } from "./state.js";

export const MAX_BARRIER_NAME_LENGTH = 4096;
export const MAX_OPEN_BARRIERS = 1000;
const MAX_DEVICE_BYTES = 16 * 1024;
const DEVICES_TIMEOUT_MS = 3_600_000n;

export interface BarrierCall {
  readonly task: number;
  readonly name: string;
  readonly counter: bigint;
  readonly timeoutMs: bigint;
  readonly members: readonly number[];
}

function normalized({ tasks }: Coordinator, members: readonly number[]): number[] {
  const sorted = [...new Set(members)].sort((a, b) => a - b);
  return sorted.length === tasks.length && sorted[0] === 0 ? [] : sorted;
}

function problemWith(coordinator: Coordinator, task: number, members: readonly number[]): string | undefined {
  if (members[0] === UNKNOWN_TASK) return "it lists a task that this coordinator does not have";
  return isMember(members, task) ? undefined : `${wireNames(coordinator.config, [task])} is not a member`;
}

function differ(a: readonly number[], b: readonly number[] | undefined): boolean {
  return b !== undefined && (a.length !== b.length || a.some((task, at) => task !== b[at]));
}

function tooManyOpen({ barriers }: Coordinator, round: Round): Decision<Outcome> | undefined {
  if (barriers.size < MAX_OPEN_BARRIERS || barriers.has(barrierKey(round))) return undefined;
  return refuse(Status.RESOURCE_EXHAUSTED, `a coordinator is limited to ${MAX_OPEN_BARRIERS} open barriers`);
}

/** How many rounds have ended. They are numbered from 0 with no gap, so a search finds out. */
function countEnded(context: Context, id: string, round: Round): bigint {
  const hasEnded = (counter: bigint): boolean => endOf(context, id, { ...round, counter }) !== undefined;
  let [low, high] = [0n, 0n];
  while (hasEnded(high)) [low, high] = [high + 1n, high * 2n + 1n];
  while (low < high) {
    const middle = (low + high) / 2n;
    if (hasEnded(middle)) low = middle + 1n;
    else high = middle;
  }
  return low;
}

/** A mistake fails the open round for all, since its members no longer agree on what it means. */
function mistake(
  coordinator: Coordinator,
  round: Round,
  open: Barrier | undefined,
  code: number,
  why: string,
) {
  const error = taskError(code, `${titleOf(round)} failed: ${why}`);
  if (!open) return outcome({ error });
  return outcome({ error, round: open.round }, [failRound(coordinator, open, error)]);
}

/** The answer if the round is the last to have ended. */
function pastRound({ id }: Coordinator, context: Context, round: Round, task: number) {
  const ended = endOf(context, id, round);
  if (!ended || endOf(context, id, { ...round, counter: round.counter + 1n })) return undefined;
  const late = coordinationEvent(
    id,
    { case: "taskCameLate", value: { round, task } },
    keyOf.call(id, context),
  );
  return outcome(answerOf(ended), ended.missing.includes(task) ? [late] : []);
}

export function waitAtBarrier(
  coordinator: Coordinator,
  context: Context,
  call: BarrierCall,
): Decision<Outcome> {
  const { id, barriers, generation } = coordinator;
  const { task, name, timeoutMs } = call;
  if (name.length > MAX_BARRIER_NAME_LENGTH) {
    return refuse(
      Status.INVALID_ARGUMENT,
      `a barrier's id is limited to ${MAX_BARRIER_NAME_LENGTH} characters`,
    );
  }
  let round: Round = { kind: BarrierKind.NAMED, name, counter: call.counter, generation };
  const open = barriers.get(barrierKey(round));
  const caller = taskOf(coordinator, task);
  // A process that has rejoined counts from 0 again.
  if (call.counter === 0n && isTolerated(caller) && caller.registrations > 1) {
    round = open?.round ?? { ...round, counter: countEnded(context, id, round) };
  }
  const past = open ? undefined : pastRound(coordinator, context, round, task);
  if (past) return past;

  const before = open ?? endOf(context, id, { ...round, counter: round.counter - 1n });
  const isNext = (): boolean => (round.counter === 0n || before !== undefined) && !endOf(context, id, round);
  if (open ? open.round.counter !== round.counter : !isNext()) {
    const expected = open?.round.counter ?? countEnded(context, id, round);
    const why = `${wireNames(coordinator.config, [task])} is at round ${round.counter}, and the others at round ${expected}`;
    return mistake(coordinator, round, open, Status.INTERNAL, why);
  }
  const members = normalized(coordinator, call.members);
  const problem =
    problemWith(coordinator, task, members) ??
    (differ(members, before?.members) ? "its members differ from those that it was first given" : undefined);
  if (problem) return mistake(coordinator, round, open, Status.INVALID_ARGUMENT, problem);
  return (
    tooManyOpen(coordinator, round) ?? arrival(coordinator, context, { round, task }, { members, timeoutMs })
  );
}

export function cancelBarrier(
  coordinator: Coordinator,
  context: Context,
  { task, name, counter }: Pick<BarrierCall, "task" | "name" | "counter">,
): Decision<Outcome> {
  const { id, barriers, config, generation } = coordinator;
  const round = { kind: BarrierKind.NAMED, name, counter, generation };
  const open = barriers.get(barrierKey(round));
  if (open?.round.counter === counter) {
    const error = taskError(
      Status.CANCELLED,
      `${wireNames(config, [task])} cancelled ${titleOf(round)}`,
      task,
    );
    return outcome(DONE, [failRound(coordinator, open, error)]);
  }
  const { requestId } = context.caller;
  if (requestId && context.earlier(keyOf.round(id, round))?.requestId === requestId) return outcome(DONE);
  return refuse(Status.FAILED_PRECONDITION, `${titleOf(round)} is not open`);
}

export function askWhoIsAlive(
  coordinator: Coordinator,
  context: Context,
  { task, ...call }: Pick<BarrierCall, "task" | "members">,
): Decision<Outcome> {
  const members = normalized(coordinator, call.members);
  const problem = call.members.length === 0 ? "it lists no task" : problemWith(coordinator, task, members);
  if (problem) return refuse(Status.INVALID_ARGUMENT, `GetAliveTasks failed: ${problem}`);
  const name = members.length === 0 ? "" : createHash("sha256").update(members.join()).digest("base64url");
  const round = currentRound(coordinator, BarrierKind.ALIVE, name);
  return (
    tooManyOpen(coordinator, round) ??
    arrival(coordinator, context, { round, task }, { members, timeoutMs: undefined })
  );
}

export function shareDevices(
  coordinator: Coordinator,
  context: Context,
  { task, devices }: { readonly task: number; readonly devices: Uint8Array },
): Decision<Outcome> {
  if (devices.length > MAX_DEVICE_BYTES) {
    return refuse(Status.RESOURCE_EXHAUSTED, `a task's device info is limited to ${MAX_DEVICE_BYTES} bytes`);
  }
  const round = currentRound(coordinator, BarrierKind.DEVICES);
  return arrival(
    coordinator,
    context,
    { round, task, devices },
    { members: [], timeoutMs: DEVICES_TIMEOUT_MS },
  );
}
