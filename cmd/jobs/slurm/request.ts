// From the options of sbatch, srun or salloc to jobs.

import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { foldHosts } from "../../../domain/jobs/host-list.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { type NewJob, NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { NodeService } from "../../../gen/muster/v1/node_service_pb.js";
import { QueueService } from "../../../gen/muster/v1/queue_service_pb.js";
import {
  ArrayMemberSchema,
  JobSpecSchema,
  type NotifySchema,
  OpenMode,
  Requeue,
  SignalScope,
} from "../../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { environmentPayload, type NewPayload } from "../../../infra/client/payloads.js";
import { retrying } from "../../../infra/client/retry.js";
import type { Options } from "../../../infra/formats/slurm/options.js";
import { parseBegin, parseCount, parseSignal, parseTimeLimit } from "../../../infra/formats/slurm/values.js";
import type { ArraySpec } from "../array.js";
import { unixUser } from "./command.js";
import { parseDependencies, resolveDependencies } from "./dependencies.js";
import { asVariables, requestVariables, type Variables } from "./environment.js";
import { notesOn } from "./job-options.js";
import { layoutOf, shapeOf } from "./layout.js";

/** Slurm's KillWait. */
const GRACE_SECONDS = 30;
const DEFAULT_WARNING_SECONDS = 60;
/** A signal for a job's tasks must not end the pod that holds their node. */
export const HOLDING = "trap '' HUP INT QUIT USR1 USR2 ALRM XCPU";
const HOLDER = ["/bin/sh", "-c", `${HOLDING}; exec /bin/sleep 2147483647`];

/** What the job's first pod does. */
export interface Work {
  readonly name: string;
  readonly command: string[];
  readonly env: Variables;
  readonly script?: NewPayload;
  readonly files?: { readonly output: string; readonly error: string };
  readonly array?: ArraySpec | undefined;
  /** It reads from a session, and is stopped if that is silent for this long. */
  readonly lingerSeconds?: number;
}

export interface Request {
  readonly jobs: NewJob[];
  readonly payloads: NewPayload[];
  readonly variables: Variables;
}

function parseWarning(text: string): { signal: string; secondsBefore: number; scope: SignalScope } {
  const [, flags = "", name = "", lead] = /^(?:([BR]{1,2}):)?([^@]*)(?:@(.*))?$/is.exec(text) ?? [];
  const signal = parseSignal(name);
  const secondsBefore = lead === undefined ? DEFAULT_WARNING_SECONDS : Math.max(1, parseCount(lead, 0));
  return { signal, secondsBefore, scope: /b/i.test(flags) ? SignalScope.MAIN : SignalScope.STEPS };
}

export function parseOpenMode(text: string): OpenMode {
  if (!/^(a(ppend)?|t(runcate)?)$/i.test(text)) throw invalid("", "write append or truncate");
  return /^a/i.test(text) ? OpenMode.APPEND : OpenMode.TRUNCATE;
}

function notifyOf(
  options: Options,
  warn: (message: string) => void,
): MessageInitShape<typeof NotifySchema> | undefined {
  const types: string[] = (options.text("mail-type") ?? "").toUpperCase().match(/[^,]+/g) ?? [];
  for (const type of types.filter((each) => !/^(NONE|BEGIN|END|FAIL|ALL)$/.test(each))) {
    if (!/^(REQUEUE|INVALID_DEPEND|STAGE_OUT|ARRAY_TASKS|TIME_LIMIT(_\d0)?)$/.test(type))
      throw invalid("--mail-type", `${quoted(type)} is not NONE, BEGIN, END, FAIL or ALL`);
    warn(`--mail-type=${type} sends nothing: Muster tells of BEGIN, END and FAIL`);
  }
  const [start, end, fail] = ["BEGIN", "END", "FAIL"].map(
    (type) => types.includes(type) || types.includes("ALL"),
  );
  return start || end || fail ? { start, end, fail, recipient: options.text("mail-user") } : undefined;
}

function parseNice(text: string): number {
  if (!/^([+-]?\d{1,10})?$/.test(text)) throw invalid("", `${quoted(text)} is not a whole number`);
  return Number(text || 100);
}

export async function requestOf(
  connection: Connection,
  options: Options,
  work: Work,
  warn: (message: string) => void,
): Promise<Request> {
  notesOn(options).forEach(warn);
  const name = options.text("job-name") || work.name;
  const queue = options.text("partition") || "default";
  if (queue.includes(",")) throw invalid("--partition", "a job is in one queue, so name one");
  const shape = shapeOf(options);
  const deadlineSeconds = options.read("time", parseTimeLimit) ?? 0;
  const [signal, qos] = [options.read("signal", parseWarning), options.text("qos")];
  const conditions = options.read("dependency", parseDependencies) ?? [];
  if (/^n/i.test(options.text("kill-on-invalid-dep") ?? ""))
    warn("--kill-on-invalid-dep=no has no effect: a job whose dependency cannot be met is cancelled");

  const queues = connection.client(QueueService);
  const [{ nodes }, afterOf, status, classes] = await Promise.all([
    retrying(connection, () => connection.client(NodeService).listNodes({})),
    resolveDependencies(connection, conditions, name),
    signal && !deadlineSeconds ? retrying(connection, () => queues.getQueue({ name: queue })) : undefined,
    qos ? retrying(connection, () => queues.listPriorityClasses({})) : undefined,
  ]);
  const layout = layoutOf(
    options,
    shape,
    nodes.flatMap(({ spec }) => spec ?? []),
  );
  const names = new Set(nodes.map(({ spec }) => spec?.name));
  const strangers = shape.not.filter((each) => !names.has(each));
  if (strangers.length > 0) warn(`--exclude: there is no node ${quoted(foldHosts(strangers))}`);
  if (layout.pods.length < (shape.nodes ?? 0))
    warn(`it has too few tasks for ${shape.nodes} nodes, and gets ${layout.pods.length}`);
  const priorityClass = classes?.priorityClasses.find((each) => each.name === qos)?.name;
  if (qos && !priorityClass) warn(`--qos has no effect: there is no priority class ${quoted(qos)}`);
  const limit = deadlineSeconds || status?.queue?.defaultTimeSeconds || status?.queue?.maxTimeSeconds || 0;
  const warning = signal && limit > 0 ? signal : undefined;
  if (signal && !warning) warn("--signal has no effect: the job has no time limit");
  if (warning && warning.secondsBefore >= limit) {
    warning.secondsBefore = Math.ceil(limit / 2);
    warn(`--signal does not fit in the time limit, and comes ${warning.secondsBefore} s before it`);
  }

  const { array, files, lingerSeconds } = work;
  const openMode = options.read("open-mode", parseOpenMode);
  const variables = {
    ...requestVariables(options, shape, layout),
    ...asVariables({
      SLURM_OPEN_MODE: options.text("open-mode"),
      SLURM_ARRAY_TASK_COUNT: array?.indexes.length,
      SLURM_ARRAY_TASK_MIN: array && Math.min(...array.indexes),
      SLURM_ARRAY_TASK_MAX: array && Math.max(...array.indexes),
    }),
  };
  const payloads = [environmentPayload({ ...work.env, ...variables }), ...(work.script ? [work.script] : [])];
  const workingDir = resolve(options.text("chdir") ?? ".");
  const mayRequeue = work.script && options.last("requeue", "no-requeue")?.name !== "no-requeue";
  const spec = create(JobSpecSchema, {
    name,
    pods: layout.pods.map(({ requests, nodeAffinity }, rank) => ({
      containers: [{ name: "main", command: rank === 0 ? work.command : HOLDER, workingDir }],
      requests,
      nodeAffinity,
      exclusive: layout.exclusive,
      deadlineSeconds: limit,
      graceSeconds: GRACE_SECONDS,
      umask: process.umask(),
      warning: rank === 0 || warning?.scope === SignalScope.STEPS ? warning : undefined,
      interactive: rank === 0 && lingerSeconds ? { lingerSeconds } : undefined,
    })),
    spread: layout.pods.length > 1,
    priorityClass,
    reservation: options.text("reservation"),
    requeue: mayRequeue ? Requeue.ONCE_STOPPED : Requeue.NEVER,
    held: options.has("hold"),
    beginTime: options.read("begin", (text) => timestampFromMs(parseBegin(text, Date.now()))),
    notify: notifyOf(options, warn),
    payloads: payloads.map(({ ref }) => ref),
    slurm: {
      tasks: layout.pods.map(({ tasks }) => tasks),
      cpusPerTask: layout.cpusPerTask,
      gpusPerTask: shape.gpusPerTask,
      ...files,
      openMode,
      user: unixUser(),
      workingDir,
      account: options.text("account"),
      comment: options.text("comment"),
    },
  });
  const id = randomBytes(6).toString("hex");
  const home = create(NewJobSchema, {
    queue: options.text("partition"),
    jobSet: array && `${name.replace(/[^\w.-]+/g, "-")}-${id}`,
    priority: options.read("nice", parseNice),
  });
  const jobs = (array?.indexes ?? [undefined]).map((index, position) => ({
    ...home,
    spec: {
      ...spec,
      after: afterOf(index),
      array: array && create(ArrayMemberSchema, { id, index, position, maxRunning: array.maxRunning }),
    },
  }));
  return { jobs, payloads, variables };
}
