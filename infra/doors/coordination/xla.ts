import { create, toBinary } from "@bufbuild/protobuf";
import type { Answer } from "../../../domain/coordination/answers.js";
import type { Origin } from "../../../domain/coordination/calls.js";
import { Status } from "../../../domain/coordination/events.js";
import { indexOf, taskAt, tasksOf } from "../../../domain/coordination/names.js";
import {
  CoordinationService,
  CoordinationServiceErrorSchema,
  type Incarnations,
  ServiceMismatchErrorSchema,
} from "../../../gen/coordination/xla_pb.js";
import type { TaskError } from "../../../gen/muster/v1/coordination_pb.js";
import { CallRefused, requireTask, routesOf, type Setting, stateNumber } from "./dialect.js";
import { KEY_TRANSLATIONS } from "./keys.js";

function known(setting: Setting, id: number): number {
  return requireTask(setting, setting.leaderJob, id);
}

function members({ config, leaderJob }: Setting, ids: readonly number[]): number[] {
  return ids.map((id) => indexOf(config, leaderJob, id));
}

function payloadOf({ task, reported }: TaskError, { config }: Setting) {
  const sourceTaskId = task === undefined ? undefined : taskAt(config, task).id;
  return create(CoordinationServiceErrorSchema, { isReportedError: reported, sourceTaskId });
}

/** Refuses a client that registered with another coordinator. */
export function claimOf(incarnations: Incarnations | undefined, setting: Setting): Origin["claim"] {
  if (!incarnations) return undefined;
  const { taskId, taskIncarnation, serviceIncarnation } = incarnations;
  if (serviceIncarnation !== 0n && serviceIncarnation !== setting.incarnation) {
    const mismatch = create(ServiceMismatchErrorSchema, { serviceIncarnation: setting.incarnation });
    throw new CallRefused(Status.INTERNAL, "this task registered with another coordinator than this one", {
      ServiceMismatchError: toBinary(ServiceMismatchErrorSchema, mismatch),
    });
  }
  return taskIncarnation === 0n
    ? undefined
    : { task: indexOf(setting.config, setting.leaderJob, taskId), incarnation: taskIncarnation };
}

const incarnation = (_: Answer, setting: Setting) => ({ serviceIncarnation: setting.incarnation });

export const XLA_ROUTES = routesOf(
  CoordinationService,
  (error, setting) => toBinary(CoordinationServiceErrorSchema, payloadOf(error, setting)),
  {
    registerTask: {
      call: ({ sourceTaskId, incarnation }, setting) => ({
        kind: "register",
        task: known(setting, sourceTaskId),
        incarnation,
      }),
      reply: incarnation,
    },
    heartbeat: {
      call: (request, setting) => ({
        kind: "heartbeat",
        task: known(setting, request.sourceTaskId),
        incarnation: request.incarnation || (request.incarnations?.taskIncarnation ?? 0n),
      }),
      reply: incarnation,
    },
    pollForError: {
      call: ({ sourceTaskId }, setting) => ({ kind: "poll", task: known(setting, sourceTaskId) }),
    },
    shutdownTask: {
      call: ({ sourceTaskId }, setting) => ({ kind: "shutdown", task: known(setting, sourceTaskId) }),
    },
    reportErrorToService: {
      call: ({ sourceTaskId, errorCode: code, errorMessage: message }, setting) => ({
        kind: "report",
        task: known(setting, sourceTaskId),
        code,
        message,
      }),
    },
    watchTasks: {
      call: ({ versionNumber: seen }, { config, leaderJob }) => ({
        kind: "states",
        tasks: tasksOf(config, leaderJob),
        seen,
      }),
      reply: ({ tasks = [], version = 0 }, setting) => ({
        versionNumber: BigInt(version),
        taskState: tasks.map((view, taskId) => ({
          taskId,
          state: stateNumber(view),
          incarnation: view.incarnation,
          errorCode: view.error?.code,
          errorMessage: view.error?.message,
          errorPayload: view.error && payloadOf(view.error, setting),
        })),
      }),
    },
    ...KEY_TRANSLATIONS,
    barrier: {
      call: (request, setting) => ({
        kind: "barrier",
        task: known(setting, request.sourceTaskId),
        name: request.barrierId,
        counter: request.counter,
        timeoutMs: request.barrierTimeoutInMs,
        members: members(setting, request.taskIds),
      }),
      reply: ({ round }) => ({ counter: round?.counter }),
    },
    cancelBarrier: {
      call: ({ sourceTaskId, barrierId: name, counter }, setting) => ({
        kind: "cancel",
        task: known(setting, sourceTaskId),
        name,
        counter,
      }),
    },
    getAliveTasks: {
      call: ({ requestingTaskId, taskIds }, setting) => ({
        kind: "alive",
        task: known(setting, requestingTaskId),
        members: members(setting, taskIds),
      }),
      reply: ({ ended }, { config }) => ({
        aliveTaskIds: ended?.alive.map((index) => taskAt(config, index).id),
        incarnations: ended?.incarnations,
      }),
    },
  },
);
