import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type Blame,
  BlameSchema,
  type CoordinationEvent,
  type CoordinationEventSchema,
  type TaskError,
  TaskErrorSchema,
  type Trouble,
} from "../../gen/muster/v1/coordination_pb.js";
import type { Context, Draft } from "../decision.js";
import { type Round, roundKey } from "./names.js";

export type Kind = CoordinationEvent["kind"];

/** gRPC's status codes, which are part of what tasks tell each other. */
export const Status = {
  CANCELLED: 1,
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  OUT_OF_RANGE: 11,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
} as const;

export function coordinationEvent(
  coordinatorId: string,
  kind: MessageInitShape<typeof CoordinationEventSchema>["kind"],
  retryKey = "",
): Draft {
  return { retryKey, area: { case: "coordination", value: { coordinatorId, kind } } } as Draft;
}

export function taskError(code: number, message: string, task?: number): TaskError {
  return create(TaskErrorSchema, { code, message, task });
}

export function blameOn(trouble: Trouble, tasks: readonly number[], message: string): Blame {
  return create(BlameSchema, { trouble, tasks: [...tasks], message });
}

/** What has ended is not in the state, and is found in the log by these retry keys. */
export const keyOf = {
  end: (id: string): string => `coordinator/${id}/end`,
  round: (id: string, round: Round): string => `coordinator/${id}/round/${roundKey(round)}`,
  call: (id: string, { caller }: Context): string =>
    caller.requestId ? `coordinator/${id}/call/${caller.requestId}` : "",
};

export function recorded(context: Context, retryKey: string): Kind | undefined {
  const area = retryKey === "" ? undefined : context.earlier(retryKey)?.area;
  return area?.case === "coordination" ? area.value.kind : undefined;
}
