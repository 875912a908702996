// What a pod's containers need besides their steps, whichever runtime runs them.
import { isAbsolute, resolve } from "node:path";
import { containersOf } from "../../../domain/capacity/obstacles.js";
import { CPU } from "../../../domain/capacity/resources.js";
import { quoted } from "../../../domain/refusal.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Container, Pod } from "../../../gen/muster/v1/spec_pb.js";
import { SOCKET_VARIABLE } from "../../client/address.js";
import type { Environment } from "../executor.js";
import type { Account } from "../process/accounts.js";
import { runProgram } from "../process/programs.js";
import { memoryLimitOf, requestOf } from "../process/requests.js";
import { become } from "../process/run-as.js";
import type { Step } from "../process/script.js";
import { checkMountable, isWithin, type Workplace, workplaceOf } from "./mounts.js";
import type { Runtime } from "./runtime.js";

const LEAST_SHM_BYTES = 64 * 2 ** 20;

/** What takes time to find out. */
export interface Boxing {
  readonly runtime: Runtime;
  /** The operator's, for every container. */
  readonly mounts: readonly string[];
  /** By the working directory that a container names. */
  readonly workplaces: ReadonlyMap<string, Workplace | undefined>;
  /** Empty unless root starts the containers for another account. */
  readonly groups: readonly string[];
}

/** One container in its image. It is plain data, since a supervisor keeps it for `exec`. */
export interface Box {
  readonly runtime: Runtime;
  readonly name: string;
  readonly image: string;
  /** The agent's directory for the pod, in which an engine runs. */
  readonly podDir: string;
  /** Otherwise the step's words are arguments for the image's entry point. */
  readonly hasCommand: boolean;
  readonly account: Account;
  readonly groups: readonly string[];
  /** The first is the pod's own directory. */
  readonly mounts: readonly string[];
  /** By the node's numbers. */
  readonly gpus: readonly string[];
  readonly memoryBytes: number;
  readonly shmBytes: number;
  readonly cpuMillis: number;
  /** Some of its variables came from the payload store or an env file. */
  readonly hasSecrets: boolean;
}

export interface PodStep extends Step {
  /** Set if it runs in an image. */
  readonly box?: Box | undefined;
}

/** Podman and Docker make containers in the agent's account, and outside the job's session. */
export function isEngine({ name }: Runtime): boolean {
  return name !== "apptainer";
}

/** `scratch` is the directory that the pod has been given, if it has one yet. */
export async function prepareBoxing(
  runtime: Runtime,
  mounts: readonly string[],
  pod: Pod,
  account: Account,
  scratch: string | undefined,
): Promise<Boxing> {
  const byRoot = isEngine(runtime) && become(account).length > 0;
  if (byRoot && runtime.obeysGroupFile)
    throw new Error(
      "in another account than its agent's, Docker needs runc 1.3 or later: with an older one, an image chooses its groups",
    );
  const given = scratch ? [scratch, ...mounts] : mounts;
  const workplaces = new Map<string, Workplace | undefined>();
  for (const { workingDir } of containersOf(pod)) {
    const dir = resolve(workingDir);
    if (isAbsolute(workingDir) && !given.some((mount) => isWithin(mount, dir)))
      workplaces.set(workingDir, await workplaceOf(dir, account, byRoot));
  }
  const groups = byRoot ? (await runProgram(["id", "-G", "--", account.name])).toString().match(/\d+/g) : [];
  return { runtime, mounts, workplaces, groups: groups ?? [] };
}

/** An engine's container has only the pod's GPUs, and counts them from 0. */
export function gpusInside(runtime: Runtime | undefined, gpus: readonly string[]): string[] {
  return gpus.map((id, index) => (runtime && isEngine(runtime) && /^\d+$/.test(id) ? `${index}` : id));
}

/** `dir` is the pod's own. An engine cannot be given the pod's socket, whose path its job could change. */
export function defaultsInside(
  { runtime, mounts }: Boxing,
  { [SOCKET_VARIABLE]: socket, ...env }: Environment,
  { uid, home }: Account,
  dir: string,
): Environment {
  if (!isEngine(runtime)) return { ...env, ...(socket && { [SOCKET_VARIABLE]: socket }) };
  return { ...(uid !== 0 && { HOME: mounts.some((mount) => isWithin(mount, home)) ? home : dir }), ...env };
}

export function notesOnBoxes({ runtime, workplaces }: Boxing): string[] {
  const notes = [...workplaces].map(([dir, workplace]) =>
    workplace
      ? `the node's ${quoted(workplace.mount)} is mounted, for its working directory`
      : `its working directory ${quoted(dir)} is the image's, not the node's`,
  );
  return [`it runs under ${runtime.name}`, ...notes];
}

export interface PodPlace {
  readonly assignment: Assignment;
  readonly account: Account;
  readonly gpus: readonly string[];
  readonly tag: string;
  readonly podDir: string;
  /** The one that its containers share. */
  readonly dir: string;
}

export function containerName(tag: string, index: number | ""): string {
  return `muster-${tag}${index === "" ? "" : `-${index}`}`;
}

/** A step with no directory starts in the image's. */
export function boxed(
  step: Step,
  container: Container,
  index: number,
  { runtime, mounts, workplaces, groups }: Boxing,
  { assignment: { pod, spec, holds }, account, gpus, tag, podDir, dir }: PodPlace,
): PodStep {
  const workplace = workplaces.get(container.workingDir);
  const memoryBytes = memoryLimitOf(pod);
  const box: Box = {
    ...{ runtime, account, groups, gpus, memoryBytes, podDir },
    name: containerName(tag, index),
    image: container.image,
    hasCommand: container.command.length > 0,
    mounts: [...new Set([dir, ...mounts, ...(workplace ? [workplace.mount] : [])])].map(checkMountable),
    shmBytes: Math.max(memoryBytes || memoryLimitOf({ requests: holds }), LEAST_SHM_BYTES),
    cpuMillis: Number(requestOf(pod, CPU)),
    hasSecrets: Boolean(spec?.payloads.length || pod?.envFiles.length),
  };
  const startsInImage = container.workingDir === "" && isEngine(runtime);
  return { ...step, box, dir: startsInImage ? "" : (workplace?.dir ?? step.dir) };
}
