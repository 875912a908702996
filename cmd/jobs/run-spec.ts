import { randomBytes } from "node:crypto";
import { basename, relative, resolve, sep } from "node:path";
import { create } from "@bufbuild/protobuf";
import { HOSTNAME_LABEL } from "../../domain/capacity/filters.js";
import { CPU, GPU, MEMORY } from "../../domain/capacity/resources.js";
import { STORED } from "../../domain/jobs/payloads.js";
import { type NewJob, NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import {
  type Dependency,
  type Notify,
  type PayloadRef,
  type Pod,
  PodSchema,
  Requeue,
  type Toleration,
} from "../../gen/muster/v1/spec_pb.js";
import { type TimeoutFlags, timeoutsOf } from "../coordinators/timeouts.js";
import type { ArraySpec } from "./array.js";
import type { WarningOption } from "./warning.js";

export interface RunOptions extends TimeoutFlags {
  readonly detach?: boolean;
  readonly jax?: boolean;
  readonly name?: string;
  readonly queue?: string;
  readonly jobSet?: string;
  readonly priority?: number;
  readonly cluster?: string;
  readonly reservation?: string;
  readonly exclude?: string[];
  readonly selector?: Record<string, string>;
  readonly toleration?: Toleration[];
  readonly label?: Record<string, string>;
  readonly image?: string;
  readonly workdir?: string;
  readonly sync?: boolean;
  readonly env?: Record<string, string>;
  /** Milliseconds. */
  readonly time?: number;
  /** Milliseconds. */
  readonly grace?: number;
  readonly warn?: WarningOption;
  readonly resume?: number;
  readonly cpu: string;
  readonly memory?: string;
  readonly gpus?: number;
  readonly resource?: Record<string, string>;
  readonly gang?: number;
  readonly spread?: boolean;
  readonly retries?: number;
  readonly requeue?: boolean;
  readonly priorityClass?: string;
  readonly array?: ArraySpec;
  readonly dependencies?: Dependency[];
  readonly output?: string;
  readonly envFile?: string[];
  readonly notify?: Notify;
  readonly payloads?: PayloadRef[];
}

/** Where `muster run` was called. */
export interface Caller {
  readonly cwd: string;
  readonly umask: number;
  readonly env: NodeJS.ProcessEnv;
}

/** Enough to find the caller's programs. The rest of an environment may hold secrets, and the log is for ever. */
const INHERITED = ["PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"];
const INTERPRETER = /^(python[\d.]*|(ba|z|da)?sh|node|Rscript|julia|perl|ruby)$/;
const MAX_DEFAULT_NAME_LENGTH = 63;

/** `train.py` says more in a listing than `python` does. */
function defaultName([program = "", script]: readonly string[]): string {
  const runsScript = INTERPRETER.test(basename(program)) && script && !script.startsWith("-");
  return basename(runsScript ? script : program).slice(0, MAX_DEFAULT_NAME_LENGTH);
}

function workingDirOf({ image, sync, workdir }: RunOptions, { cwd }: Caller): string | undefined {
  if (!sync) return image === undefined ? resolve(cwd, workdir ?? ".") : workdir;
  const inCopy = relative(cwd, resolve(cwd, workdir ?? "."));
  if (inCopy.split(sep)[0] === "..") throw new Error("with --sync, --workdir must lie in this directory");
  return inCopy || ".";
}

function podOf(command: readonly string[], options: RunOptions, caller: Caller): Pod {
  // An image has its own directories and programs.
  const onHost = options.image === undefined;
  const inherited = INHERITED.flatMap((name) =>
    onHost && caller.env[name] ? [[name, caller.env[name]]] : [],
  );
  // The values of these are in a payload.
  const stored = Object.keys(options.env ?? {}).map((name) => [name, STORED]);
  const env: Record<string, string> = Object.fromEntries([...inherited, ...stored]);
  const container = {
    name: "main",
    image: options.image,
    command: [...command],
    env: Object.entries(env).map(([name, value]) => ({ name, value })),
    workingDir: workingDirOf(options, caller),
  };
  return create(PodSchema, {
    containers: [container],
    requests: {
      [CPU]: options.cpu,
      ...(options.memory && { [MEMORY]: options.memory }),
      ...(options.gpus && { [GPU]: String(options.gpus) }),
      ...options.resource,
    },
    nodeSelector: options.selector,
    nodeAffinity: options.exclude && [
      { requirements: [{ key: HOSTNAME_LABEL, operator: "NotIn", values: options.exclude }] },
    ],
    tolerations: options.toleration,
    umask: caller.umask,
    outputPath: options.output,
    envFiles: options.envFile,
    deadlineSeconds: Math.ceil((options.time ?? 0) / 1000),
    graceSeconds: options.grace === undefined ? undefined : Math.ceil(options.grace / 1000),
    warning: options.warn,
  });
}

function requeueOf({ requeue }: RunOptions): Requeue {
  if (requeue === undefined) return Requeue.ONCE_STOPPED;
  return requeue ? Requeue.ALWAYS : Requeue.NEVER;
}

/** The jobs that a `muster run` command line stands for. */
export function jobsOf(command: readonly string[], options: RunOptions, caller: Caller): NewJob[] {
  const { queue, jobSet, priority, array } = options;
  const name = options.name ?? defaultName(command.length > 0 ? command : [options.image ?? ""]);
  const jaxTimeouts = timeoutsOf(options);
  if (jaxTimeouts && !options.jax)
    throw new Error("the heartbeat, register and shutdown timeouts need --jax");
  const spec = {
    name,
    pods: Array<Pod>(options.gang ?? 1).fill(podOf(command, options, caller)),
    labels: options.label,
    cluster: options.cluster,
    reservation: options.reservation,
    priorityClass: options.priorityClass,
    spread: options.spread,
    jax: options.jax,
    jaxTimeouts,
    retries: options.retries,
    resumes: options.resume,
    requeue: requeueOf(options),
    after: options.dependencies,
    payloads: options.payloads,
    notify: options.notify,
  };
  const attached = !options.detach;
  if (!array) return [create(NewJobSchema, { queue, jobSet, priority, attached, spec })];
  const id = randomBytes(4).toString("hex");
  const home = { queue, jobSet: jobSet ?? `${name.replace(/[^\w.-]+/g, "-")}-${id}`, attached, priority };
  return array.indexes.map((index) =>
    create(NewJobSchema, { ...home, spec: { ...spec, array: { id, index, maxRunning: array.maxRunning } } }),
  );
}
