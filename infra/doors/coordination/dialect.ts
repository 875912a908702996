import {
  create,
  type DescMessage,
  type DescMethod,
  type DescService,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import type { Answer, TaskView } from "../../../domain/coordination/answers.js";
import type { TaskCall } from "../../../domain/coordination/calls.js";
import { Status, taskError } from "../../../domain/coordination/events.js";
import { indexOf, UNKNOWN_TASK } from "../../../domain/coordination/names.js";
import { quoted } from "../../../domain/refusal.js";
import { BarrierErrorSchema, ErrorPayloadsSchema, TaskState } from "../../../gen/coordination/xla_pb.js";
import {
  BarrierKind,
  type CoordinatorConfig,
  type TaskError,
} from "../../../gen/muster/v1/coordination_pb.js";
import { DETAILS_TRAILER } from "../../relay/answer.js";

/** What never changes about a coordinator. */
export interface Setting {
  readonly config: CoordinatorConfig;
  readonly incarnation: bigint;
  /** The job of tasks that name none. */
  readonly leaderJob: string;
}

/** One RPC, to and from the domain's words. */
export interface Translation<In extends DescMessage = DescMessage, Out extends DescMessage = DescMessage> {
  call(request: MessageShape<In>, setting: Setting): TaskCall;
  reply?(answer: Answer, setting: Setting, request: MessageShape<In>): MessageInitShape<Out>;
}

export type Translations<S extends DescService> = {
  readonly [M in keyof S["method"]]: Translation<S["method"][M]["input"], S["method"][M]["output"]>;
};

export interface Route extends Translation {
  readonly method: DescMethod;
  /** The dialect's CoordinationServiceError, encoded. */
  payload(error: TaskError, setting: Setting): Uint8Array;
}

export function routesOf<S extends DescService>(
  service: S,
  payload: Route["payload"],
  translations: Translations<S>,
): [path: string, Route][] {
  return service.methods.map((method) => [
    `/${service.typeName}/${method.name}`,
    { ...(translations[method.localName] as Translation), method, payload },
  ]);
}

/** A call that is refused before it reaches its coordinator. */
export class CallRefused extends Error {
  readonly error: TaskError;

  constructor(
    code: number,
    message: string,
    readonly payloads: Readonly<Record<string, Uint8Array>> = {},
  ) {
    super(message);
    this.error = taskError(code, message);
  }
}

export function requireTask({ config }: Setting, job: string, id: number): number {
  const index = indexOf(config, job, id);
  if (index !== UNKNOWN_TASK) return index;
  const jobs = config.coordinatedJobList.map(({ name, numTasks }) => `${numTasks} of job ${quoted(name)}`);
  const problem = `there is no task ${id} of job ${quoted(job)}: this coordinator has ${jobs.join(", ")}`;
  throw new CallRefused(Status.INVALID_ARGUMENT, problem);
}

/** Both dialects number the states alike. */
export function stateNumber({ phase }: TaskView): number {
  if (phase === "connected") return TaskState.CONNECTED;
  return phase === "failed" ? TaskState.ERROR : TaskState.DISCONNECTED;
}

/** Without these payloads a client takes an error for a lost connection, and never moves on from a failed round. */
export function wireError(
  error: TaskError,
  { round }: Answer,
  payloads: Readonly<Record<string, Uint8Array>>,
): ConnectError {
  const all = { ...payloads };
  if (round?.kind === BarrierKind.NAMED) {
    const barrier = create(BarrierErrorSchema, { barrierId: round.name, counter: round.counter });
    all.BarrierError = toBinary(BarrierErrorSchema, barrier);
  }
  const named = Object.entries(all).map(([name, value]) => [`type.googleapis.com/tensorflow.${name}`, value]);
  const details = toBinary(
    ErrorPayloadsSchema,
    create(ErrorPayloadsSchema, { payloads: Object.fromEntries(named) }),
  );
  return new ConnectError(error.message, error.code, {
    [DETAILS_TRAILER]: Buffer.from(details).toString("base64"),
  });
}
