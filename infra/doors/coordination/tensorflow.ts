import { create, toBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import type { Answer } from "../../../domain/coordination/answers.js";
import { indexOf, taskAt, tasksOf } from "../../../domain/coordination/names.js";
import {
  type CoordinatedTask,
  CoordinationService,
  CoordinationServiceErrorSchema,
} from "../../../gen/coordination/tensorflow_pb.js";
import type { TaskError } from "../../../gen/muster/v1/coordination_pb.js";
import { CallRefused, requireTask, routesOf, type Setting, stateNumber } from "./dialect.js";
import { KEY_TRANSLATIONS } from "./keys.js";

function known(setting: Setting, task: CoordinatedTask | undefined): number {
  return requireTask(setting, task?.jobName ?? "", task?.taskId ?? 0);
}

function members({ config }: Setting, tasks: readonly CoordinatedTask[]): number[] {
  return tasks.map(({ jobName, taskId }) => indexOf(config, jobName, taskId));
}

function named({ config }: Setting, index: number): { jobName: string; taskId: number } {
  const { job, id } = taskAt(config, index);
  return { jobName: job, taskId: id };
}

function payloadOf({ task, reported }: TaskError, setting: Setting) {
  const sourceTask = task === undefined ? undefined : named(setting, task);
  return create(CoordinationServiceErrorSchema, { isReportedError: reported, sourceTask });
}

function states({ tasks = [] }: Answer, setting: Setting) {
  return tasks.map((view) => ({
    task: { ...named(setting, view.task), recoverable: view.recoverable },
    state: stateNumber(view),
    incarnation: view.incarnation,
    errorCode: view.error?.code,
    errorMessage: view.error?.message,
    errorPayload: view.error && payloadOf(view.error, setting),
  }));
}

const incarnation = (_: Answer, setting: Setting) => ({ leaderIncarnation: setting.incarnation });

export const TENSORFLOW_ROUTES = routesOf(
  CoordinationService,
  (error, setting) => toBinary(CoordinationServiceErrorSchema, payloadOf(error, setting)),
  {
    registerTask: {
      call: ({ sourceTask, incarnation }, setting) => {
        const recoverable = sourceTask?.recoverable ?? false;
        return { kind: "register", task: known(setting, sourceTask), incarnation, recoverable };
      },
      reply: incarnation,
    },
    heartbeat: {
      call: ({ sourceTask, incarnation }, setting) => ({
        kind: "heartbeat",
        task: known(setting, sourceTask),
        incarnation,
      }),
      reply: incarnation,
    },
    pollForError: { call: ({ sourceTask }, setting) => ({ kind: "poll", task: known(setting, sourceTask) }) },
    shutdownTask: {
      call: ({ sourceTask }, setting) => ({ kind: "shutdown", task: known(setting, sourceTask) }),
    },
    resetTask: { call: ({ sourceTask }, setting) => ({ kind: "reset", task: known(setting, sourceTask) }) },
    waitForAllTasks: {
      call: ({ sourceTask, deviceInfo: devices }, setting) => ({
        kind: "devices",
        task: known(setting, sourceTask),
        devices,
      }),
      reply: ({ ended }, setting) => ({ leaderIncarnation: setting.incarnation, deviceInfo: ended?.devices }),
    },
    reportErrorToTask: {
      call: () => {
        throw new CallRefused(
          Code.Unimplemented,
          "ReportErrorToTask is a task's RPC; call ReportErrorToService",
        );
      },
    },
    reportErrorToService: {
      call: ({ errorOrigin, errorCode: code, errorMessage: message }, setting) => ({
        kind: "report",
        code,
        message,
        task: known(setting, errorOrigin),
      }),
    },
    getTaskState: {
      call: ({ sourceTask }, setting) => ({
        kind: "states",
        tasks: sourceTask.map((task) => known(setting, task)),
      }),
      reply: (answer, setting) => ({ taskState: states(answer, setting) }),
    },
    watchJobState: {
      call: ({ jobName, versionNumber: seen }, setting) => {
        requireTask(setting, jobName, 0);
        return { kind: "states", tasks: tasksOf(setting.config, jobName), seen };
      },
      reply: (answer, setting) => ({
        taskState: states(answer, setting),
        versionNumber: BigInt(answer.version ?? 0),
      }),
    },
    ...KEY_TRANSLATIONS,
    barrier: {
      call: (request, setting) => ({
        kind: "barrier",
        task: known(setting, request.sourceTask),
        name: request.barrierId,
        counter: request.counter,
        timeoutMs: request.barrierTimeoutInMs,
        members: members(setting, request.tasks),
      }),
      reply: ({ round }) => ({ counter: round?.counter }),
    },
    cancelBarrier: {
      call: ({ sourceTask, barrierId: name, counter }, setting) => ({
        kind: "cancel",
        task: known(setting, sourceTask),
        name,
        counter,
      }),
    },
    getAliveTasks: {
      call: ({ requestingTask, tasks }, setting) => ({
        kind: "alive",
        task: known(setting, requestingTask),
        members: members(setting, tasks),
      }),
      reply: ({ ended }, setting) => ({
        aliveTasks: ended?.alive.map((index) => named(setting, index)),
        incarnations: ended?.incarnations,
      }),
    },
  },
);
