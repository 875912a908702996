// What is valid, but hardly ever meant.

import { existsSync } from "node:fs";
import { parseQuantity } from "../../domain/capacity/quantity.js";
import { GPU, MEMORY } from "../../domain/capacity/resources.js";
import { plural } from "../../domain/text.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Container } from "../../gen/muster/v1/spec_pb.js";
import { shellWord } from "../../infra/support/words.js";
import { note } from "./output/print.js";

const LEAST_LIKELY_MEMORY_BYTES = 2 ** 20;

export function doubtsAboutNames(resources: Readonly<Record<string, unknown>> = {}): string[] {
  return Object.keys(resources)
    .filter((name) => /^gpus?$/i.test(name))
    .map((name) => `"${name}" is a resource of its own: the GPUs that agents find and jobs get are "${GPU}"`);
}

function doubtsAboutMemory({ [MEMORY]: memory = "0" }: Readonly<Record<string, string>>): string[] {
  const bytes = Number(parseQuantity(memory)?.nanos ?? 0n) / 1e9;
  if (bytes === 0 || bytes >= LEAST_LIKELY_MEMORY_BYTES) return [];
  return [`it asks for ${plural(bytes, "byte")} of memory; write a unit, as in 64Mi or 64Gi`];
}

function doubtsAboutCommand({ command: [program = "", ...rest], args }: Container): string[] {
  const [, variable] = /^([A-Za-z_]\w*)=/.exec(program) ?? [];
  if (variable && rest.length > 0)
    return [`no shell reads the command, so ${variable}=… is a program's name; put "env" before it`];
  if (rest.length + args.length > 0 || !/\s/.test(program) || existsSync(program)) return [];
  return [`no shell reads the command, so all of it is a program's name; try sh -c ${shellWord(program)}`];
}

function doubtsAboutJob({ spec }: NewJob): string[] {
  return [...new Set(spec?.pods)].flatMap(({ requests, containers }) => [
    ...doubtsAboutNames(requests),
    ...doubtsAboutMemory(requests),
    ...containers.flatMap(doubtsAboutCommand),
  ]);
}

export function warn(doubts: readonly string[]): void {
  for (const doubt of doubts) note(`muster: warning: ${doubt}`);
}

/** Each doubt is told once, with the first place that raises it. */
export function warnAboutWork(work: {
  readonly jobs: readonly NewJob[];
  readonly queues?: readonly Queue[];
  readonly locate?: (path: string) => string;
}): void {
  const places = new Map<string, string>();
  const raise = (path: string, doubts: readonly string[]): void => {
    for (const doubt of doubts) if (!places.has(doubt)) places.set(doubt, path);
  };
  for (const [index, queue] of work.queues?.entries() ?? [])
    raise(`queues[${index}]`, doubtsAboutNames(queue.resourceLimits));
  for (const [index, job] of work.jobs.entries()) raise(`jobs[${index}]`, doubtsAboutJob(job));
  warn([...places].map(([doubt, path]) => (work.locate ? `${work.locate(path)}: ${doubt}` : doubt)));
}
