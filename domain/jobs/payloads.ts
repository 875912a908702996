// A job's references to the payload store, which can forget what the log would keep for ever.

import { type EnvVar, type JobSpec, PayloadKind, type Pod } from "../../gen/muster/v1/spec_pb.js";
import { invalid, quoted } from "../refusal.js";

/** An environment or a script goes to the agent in each assignment, so it is at most one chunk. */
export const CHUNK_BYTES = 512 * 2 ** 10;
export const MAX_PAYLOAD_BYTES = 400 * 2 ** 20;
export const MAX_BYTES_PER_OWNER = 20 * 2 ** 30;

/** Stands in a spec for the value of a variable that is in the job's environment payload. */
export const STORED = "(stored)";

const KINDS: ReadonlyMap<PayloadKind, string> = new Map([
  [PayloadKind.ENVIRONMENT, "environment"],
  [PayloadKind.DIRECTORY, "directory"],
  [PayloadKind.SCRIPT, "script"],
]);

export interface Payload {
  readonly key: string;
  readonly kind: PayloadKind;
  /** Such as "environment". */
  readonly noun: string;
}

/** The owner is part of the key, so an id that another user has seen is of no use to them. */
export function payloadKey(owner: string, id: string): string {
  return `${owner}/${id}`;
}

export function payloadsOf({ owner, spec }: { owner: string; spec?: JobSpec | undefined }): Payload[] {
  return (spec?.payloads ?? []).map(({ kind, id }) => ({
    key: payloadKey(owner, id),
    kind,
    noun: KINDS.get(kind) ?? "payload",
  }));
}

export function needsFiles({ payloads }: JobSpec): boolean {
  return payloads.some(({ kind }) => kind !== PayloadKind.ENVIRONMENT);
}

export function checkPayloadId(id: string, path: string): void {
  if (!/^[0-9a-f]{64}$/.test(id)) throw invalid(path, `${quoted(id)} is not a SHA-256 in hexadecimal`);
}

export function checkPayloadRefs({ payloads }: JobSpec, path: string): void {
  for (const [index, { kind, id }] of payloads.entries()) {
    const at = `${path}.payloads[${index}]`;
    if (!KINDS.has(kind)) throw invalid(`${at}.kind`, `${kind} is not a kind of payload`);
    if (payloads.findIndex((other) => other.kind === kind) < index)
      throw invalid(`${at}.kind`, `a job has at most one ${KINDS.get(kind)}`);
    checkPayloadId(id, `${at}.id`);
  }
}

/** Gives the variables that the pod's containers name their stored values. `rest` has the others. */
export function withEnvironment(pod: Pod, variables: readonly EnvVar[]): { pod: Pod; rest: EnvVar[] } {
  const stored = new Map(variables.map((variable) => [variable.name, variable]));
  const fill = (containers: Pod["containers"]): Pod["containers"] =>
    containers.map((each) => ({ ...each, env: each.env.map((own) => stored.get(own.name) ?? own) }));
  const named = new Set(pod.containers.flatMap(({ env }) => env.map(({ name }) => name)));
  return {
    pod: { ...pod, containers: fill(pod.containers), initContainers: fill(pod.initContainers) },
    rest: variables.filter(({ name }) => !named.has(name)),
  };
}
