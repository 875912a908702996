import { resolve } from "node:path";
import { containersOf } from "../../../domain/capacity/obstacles.js";
import { quoted } from "../../../domain/refusal.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Container, Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Environment } from "../executor.js";
import { hostAndPort, ownPorts } from "../ports.js";
import type { Step } from "./script.js";

/** The layers of a container's environment, around its own variables. */
export interface Surroundings {
  readonly defaults: Environment;
  /** From the pod's env files. */
  readonly filed: Environment;
  /** What the job may not change. */
  readonly fixed: Environment;
  /** Where a container with no working directory runs. */
  readonly dir: string;
}

export function notesOn(pod: Pod, { filed, fixed }: Surroundings, isOnHost: boolean): string[] {
  const own = new Set(containersOf(pod).flatMap(({ env }) => env.map(({ name }) => name)));
  const overridden = Object.keys(filed)
    .filter((name) => own.has(name) || Object.hasOwn(fixed, name))
    .map((name) => `the env file's ${name} was not used: the ${own.has(name) ? "job" : "agent"} sets it`);
  const notes = containersOf(pod).flatMap(({ image, env }) => [
    ...(image && isOnHost ? [`the image ${quoted(image)} was not used: the command ran on the host`] : []),
    ...env
      .filter(({ name, value }) => Object.hasOwn(fixed, name) && fixed[name] !== value)
      .map(({ name }) => `the job's ${name} was not used: the agent sets it`),
  ]);
  const ignored = pod.kubernetesOnly.map(
    (setting) => `${setting} was not applied: it needs the Kubernetes executor`,
  );
  return [...new Set([...notes, ...overridden, ...ignored])];
}

export function addressesOf(assignment: Assignment, host: string): Record<number, string> {
  const ports = ownPorts(assignment, assignment.spec?.exposures.flatMap(({ ports }) => ports) ?? []);
  return Object.fromEntries(ports.map((port) => [port, hostAndPort(host, port)]));
}

/** Kubernetes' rule: `$(NAME)` is replaced if NAME is set, and `$$` is one `$`. */
export function expandReferences(text: string, env: ReadonlyMap<string, string>): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) =>
    name === undefined ? "$" : (env.get(name) ?? whole),
  );
}

export function stepOf(pod: Pod, container: Container, { defaults, filed, fixed, dir }: Surroundings): Step {
  const env = new Map([...Object.entries(defaults), ...Object.entries(filed), ...Object.entries(fixed)]);
  // A command line that never was a Kubernetes spec is taken as typed.
  const expand = (text: string): string =>
    pod.kubernetesSpec.length > 0 ? expandReferences(text, env) : text;
  for (const { name, value } of container.env) if (!Object.hasOwn(fixed, name)) env.set(name, expand(value));
  const argv = [...container.command, ...container.args].map(expand);
  // A shell in between would drop exported functions, such as `module`.
  if (argv[0] === "$MUSTER_SCRIPT") argv[0] = env.get("MUSTER_SCRIPT") ?? argv[0];

  const badName = [...env.keys()].find((name) => !/^[^=\0]+$/.test(name));
  if (badName !== undefined) throw new Error(`${quoted(badName)} cannot name an environment variable`);
  if ([...argv, ...env.values(), container.workingDir].some((text) => text.includes("\0"))) {
    throw new Error(`container ${quoted(container.name)} has a NUL character, which no process can be given`);
  }
  return {
    name: container.name,
    argv,
    env: Object.fromEntries(env),
    dir: resolve(dir, container.workingDir),
  };
}
