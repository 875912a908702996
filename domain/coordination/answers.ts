import { type BarrierEnded, BarrierKind, type TaskError } from "../../gen/muster/v1/coordination_pb.js";
import type { Decision, Draft } from "../decision.js";
import { type Kind, Status, taskError } from "./events.js";
import { type Round, roundKey } from "./names.js";
import type { Task } from "./state.js";

export interface TaskView extends Readonly<Pick<Task, "phase" | "incarnation" | "error" | "recoverable">> {
  readonly task: number;
}

/** Each kind of call reads the parts that are its own. */
export interface Answer {
  readonly error?: TaskError | undefined;
  /** The round that passed or failed. */
  readonly round?: Round | undefined;
  readonly ended?: BarrierEnded;
  readonly value?: Uint8Array;
  readonly entries?: readonly { readonly key: string; readonly value: Uint8Array }[];
  readonly tasks?: readonly TaskView[];
  readonly version?: number;
}

/** The call waits for a `Waking` of this topic. A later call by the same task takes its place. */
export interface Wait {
  readonly topic: string;
  readonly task?: number | undefined;
}

export type Outcome = Answer | Wait;

/** With no answer, the calls are decided again. With `tasks`, only theirs wake. */
export interface Waking {
  readonly topic: string;
  readonly tasks?: readonly number[];
  readonly answer?: Answer;
}

export const POLL = "poll";
export const WATCH = "watch";
export const DONE: Answer = {};

export const topicOf = {
  key: (key: string): string => `key/${key}`,
  round: (round: Round): string => `round/${roundKey(round)}`,
};

export function outcome(result: Outcome, events: readonly Draft[] = []): Decision<Outcome> {
  return { events, result };
}

export function refuse(code: number, message: string): Decision<Outcome> {
  return outcome({ error: taskError(code, message) });
}

export function answerOf(ended: BarrierEnded): Answer {
  return { error: ended.error, round: ended.round, ended };
}

/** A poll that ends with CANCELLED does its process no harm. */
export const SHUT_DOWN: Answer = { error: taskError(Status.CANCELLED, "the task has shut down") };

export function supersededAnswer(isRegistration: boolean): Answer {
  const code = isRegistration ? Status.ALREADY_EXISTS : Status.CANCELLED;
  return { error: taskError(code, "a later call by the same task has taken this one's place") };
}

function roundWakings(ended: BarrierEnded): Waking[] {
  const { round, error, members } = ended;
  if (!round) return [];
  const own = { topic: topicOf.round(round), answer: answerOf(ended) };
  if (error || (round.kind !== BarrierKind.REGISTER && round.kind !== BarrierKind.SHUTDOWN)) return [own];
  const polls = { topic: POLL, answer: SHUT_DOWN, ...(members.length > 0 && { tasks: members }) };
  return [own, { topic: WATCH }, ...(round.kind === BarrierKind.SHUTDOWN ? [polls] : [])];
}

/** The waiting calls that a durable event concerns. When a coordinator ends, all its calls are decided again. */
export function wakingsOf(kind: Kind): Waking[] {
  switch (kind.case) {
    case "keySet":
      return [{ topic: topicOf.key(kind.value.key), answer: { value: kind.value.value } }];
    case "barrierEnded":
      return roundWakings(kind.value);
    case "errorPropagated":
      return [{ topic: POLL, answer: { error: kind.value.error } }, { topic: WATCH }];
    case "taskLeft":
      return [{ topic: POLL, tasks: [kind.value.task], answer: SHUT_DOWN }, { topic: WATCH }];
    case "taskRegistered":
    case "tasksFailed":
    case "coordinatorCleared":
      return [{ topic: WATCH }];
    default:
      return [];
  }
}
