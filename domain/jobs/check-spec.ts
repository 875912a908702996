import {
  type Container,
  type EnvVar,
  type JobSpec,
  Outcome,
  type Pod,
  Requeue,
  type TerminalSize,
} from "../../gen/muster/v1/spec_pb.js";
import { parseResources } from "../capacity/resources.js";
import { invalid, quoted } from "../refusal.js";
import { checkLine, checkName } from "../text.js";
import { fillOutputPath } from "./output-path.js";
import { checkSignal } from "./signals.js";
import { checkSlurm } from "./slurm.js";

export const MAX_PODS_PER_GANG = 4_096;
const MAX_CONTAINERS = 64;
const MAX_RETRIES = 100;
const MAX_RESUMES = 1_000;
const LAST_SECOND = 253_402_300_799n;
const MAX_DEPENDENCIES = 1_000;
const MAX_TERMINAL_SIDE = 10_000;
const MAX_PORT = 65_535;
const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

function checkCount(count: number, limit: number, path: string): void {
  if (count > limit) throw invalid(path, `${count} is too many; the limit is ${limit}`);
}

function checkPorts(ports: readonly number[], path: string): void {
  const bad = ports.find((port) => port < 1 || port > MAX_PORT);
  if (bad !== undefined) throw invalid(path, `${bad} is not a port from 1 to ${MAX_PORT}`);
}

export function checkNoNul(texts: readonly string[], path: string): void {
  if (texts.some((text) => text.includes("\0")))
    throw invalid(path, "has a NUL character, which no process can take");
}

function checkContainer(container: Container, path: string): void {
  checkName(container.name, `${path}.name`);
  if (container.image === "" && container.command.length === 0) {
    throw invalid(`${path}.command`, "is required for a container with no image");
  }
  checkNoNul(container.command, `${path}.command`);
  checkNoNul(container.args, `${path}.args`);
  checkNoNul([container.workingDir], `${path}.workingDir`);
  checkPorts(container.ports, `${path}.ports`);
  checkEnv(container.env, `${path}.env`);
}

export function checkEnv(env: readonly EnvVar[], path: string): void {
  for (const [index, { name, value }] of env.entries()) {
    if (name === "" || name.includes("=")) {
      throw invalid(`${path}[${index}].name`, `${quoted(name)} is not a variable's name`);
    }
    checkNoNul([name, value], `${path}[${index}]`);
  }
}

export function checkTerminal(size: TerminalSize | undefined, path: string): void {
  if (size && [size.columns, size.rows].some((count) => count < 1 || count > MAX_TERMINAL_SIDE))
    throw invalid(path, `must have from 1 to ${MAX_TERMINAL_SIDE} columns and rows`);
}

function checkWarning({ warning, deadlineSeconds }: Pod, path: string): void {
  if (!warning) return;
  checkSignal(warning.signal, path);
  if (warning.signal === "SIGKILL" || warning.signal === "SIGSTOP")
    throw invalid(path, `no program can handle ${warning.signal}`);
  if (deadlineSeconds === 0) throw invalid(path, "needs a time limit to warn of");
  if (warning.secondsBefore === 0 || warning.secondsBefore >= deadlineSeconds)
    throw invalid(
      path,
      `${warning.secondsBefore} s ahead does not fit in a time limit of ${deadlineSeconds} s`,
    );
}

function checkPod(pod: Pod, path: string): void {
  if (pod.containers.length === 0) throw invalid(`${path}.containers`, "a pod needs at least one container");
  checkCount(pod.containers.length + pod.initContainers.length, MAX_CONTAINERS, `${path}.containers`);
  const names = new Set<string>();
  for (const field of ["initContainers", "containers"] as const) {
    for (const [index, container] of pod[field].entries()) {
      const at = `${path}.${field}[${index}]`;
      checkContainer(container, at);
      if (names.has(container.name))
        throw invalid(`${at}.name`, `two containers are named ${quoted(container.name)}`);
      names.add(container.name);
    }
  }
  for (const [name, millis] of parseResources(pod.requests, `${path}.requests`)) {
    if (!/(^|\/)gpu$/.test(name) || millis % 1000n === 0n) continue;
    const problem = `${quoted(pod.requests[name] ?? "")} is not a whole number: a GPU cannot be shared`;
    throw invalid(`${path}.requests.${name}`, problem);
  }
  checkWarning(pod, `${path}.warning`);
  checkTerminal(pod.interactive?.terminal, `${path}.interactive.terminal`);
  checkNoNul([pod.outputPath], `${path}.outputPath`);
  fillOutputPath(pod.outputPath, `${path}.outputPath`, () => "");
  checkNoNul(pod.envFiles, `${path}.envFiles`);
  for (const { operator } of pod.nodeAffinity.flatMap((term) => term.requirements)) {
    if (!OPERATORS.includes(operator)) {
      throw invalid(`${path}.nodeAffinity`, `${quoted(operator)} is not one of ${OPERATORS.join(", ")}`);
    }
  }
}

function checkGrouping({ gang, array, retries, resumes, requeue }: JobSpec, path: string): void {
  if (array) checkName(array.id, `${path}.array.id`);
  if (!gang || gang.size === 1) return;
  checkName(gang.id, `${path}.gang.id`);
  if (gang.size === 0) throw invalid(`${path}.gang.size`, "must be at least 1");
  checkCount(gang.size, MAX_PODS_PER_GANG, `${path}.gang.size`);
  if (array) throw invalid(`${path}.gang`, "a job cannot be in both an array and a gang of jobs");
  if (retries > 0 || resumes > 0 || requeue === Requeue.ALWAYS) {
    throw invalid(
      `${path}.gang`,
      "a gang of several jobs runs once; for retries, make it one job of several pods",
    );
  }
}

/** A job that another scheduler pulls needs no pods. */
export function checkSpec(spec: JobSpec, path: string, pulled: boolean): void {
  checkLine(spec.name, `${path}.name`, 253);
  if (spec.pods.length === 0 && !pulled) throw invalid(`${path}.pods`, "a job needs at least one pod");
  checkCount(spec.pods.length, MAX_PODS_PER_GANG, `${path}.pods`);
  const recipient = spec.notify?.recipient ?? "";
  checkLine(recipient, `${path}.notify.recipient`, 253);
  if (recipient.startsWith("-")) throw invalid(`${path}.notify.recipient`, "may not start with a dash");
  checkCount(spec.retries, MAX_RETRIES, `${path}.retries`);
  checkCount(spec.after.length, MAX_DEPENDENCIES, `${path}.after`);
  if (spec.after.some(({ outcome }) => !(outcome in Outcome)))
    throw invalid(`${path}.after`, "asks for an outcome that this server does not know");
  if (spec.after.some(({ outcome, on }) => outcome === Outcome.START && on.case === "jobSet"))
    throw invalid(`${path}.after`, "can wait for the start of a job, but not of a job set");
  if (pulled && (spec.held || spec.beginTime))
    throw invalid(path, "a job for a cluster with its own scheduler cannot be held or given a begin time");
  const { seconds = 0n, nanos = 0 } = spec.beginTime ?? {};
  if (seconds < 0n || seconds > LAST_SECOND || nanos < 0 || nanos >= 1e9)
    throw invalid(`${path}.beginTime`, "must be in the years 1970 to 9999");
  checkCount(spec.resumes, MAX_RESUMES, `${path}.resumes`);
  if (spec.resumes > 0 && spec.pods.every(({ deadlineSeconds }) => deadlineSeconds === 0))
    throw invalid(`${path}.resumes`, "needs a time limit to resume after");
  for (const [index, pod] of spec.pods.entries()) checkPod(pod, `${path}.pods[${index}]`);
  for (const [index, { ports }] of spec.exposures.entries())
    checkPorts(ports, `${path}.exposures[${index}].ports`);
  checkGrouping(spec, path);
  checkSlurm(spec, `${path}.slurm`);
  if (spec.jaxTimeouts && !spec.jax) throw invalid(`${path}.jaxTimeouts`, "only a JAX job has these");
  if (spec.jax && (pulled || (spec.gang?.size ?? 1) > 1)) {
    throw invalid(`${path}.jax`, "a JAX gang is one job of several pods, run by Muster's agents");
  }
}
