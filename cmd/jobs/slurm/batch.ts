// A batch script as jobs, for sbatch and `muster submit`.
import { basename } from "node:path";
import { CHUNK_BYTES } from "../../../domain/jobs/payloads.js";
import { fillFileName } from "../../../domain/jobs/slurm.js";
import { invalid } from "../../../domain/refusal.js";
import type { SubmitJobsResponse } from "../../../gen/muster/v1/job_service_pb.js";
import { PayloadKind } from "../../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { submitJobs } from "../../../infra/client/jobs.js";
import { newPayload, sendPayload } from "../../../infra/client/payloads.js";
import { type Given, Options } from "../../../infra/formats/slurm/options.js";
import { keepingOnPath, readBatchScript } from "../../../infra/formats/slurm/script.js";
import { readFileBytes } from "../../../infra/formats/text.js";
import type { Work as FileWork } from "../../../infra/formats/work-file.js";
import { note } from "../../support/output/print.js";
import { locatedBy } from "../../support/submit-work.js";
import { commandsDir, exported, withoutOwnJob } from "./environment.js";
import { givenByVariables, SBATCH_FORMS } from "./job-options.js";
import { type Request, requestOf, type Work } from "./request.js";

const OPTIONS = new Map([
  ["queue", "partition"],
  ["name", "job-name"],
  ["after", "dependency"],
  ["beginTime", "begin"],
  ["warning", "signal"],
  ["deadlineSeconds", "time"],
  ["priorityClass", "qos"],
  ["recipient", "mail-user"],
  ["workingDir", "chdir"],
]);

/** Where a field lies in the request means nothing to someone who wrote options. */
export function optionAt(path: string): string {
  const field = /(\w+)[^.]*$/.exec(path)?.[1] ?? "";
  return ["jobs", "spec", "requests", "pods"].includes(field)
    ? "the job"
    : `--${OPTIONS.get(field) ?? field}`;
}

/** An output file's pattern, checked. */
export function patternOf(options: Options, name: string): string | undefined {
  return options.read(name, (text) => {
    fillFileName(text, { number: 1, name, array: undefined, user: "", node: "" });
    return /^none$/i.test(text) ? "/dev/null" : text || undefined;
  });
}

async function scriptOf(
  path: string | undefined,
  wrap: string | undefined,
): Promise<{ bytes: Buffer; name: string }> {
  if (wrap !== undefined && path !== undefined)
    throw invalid("--wrap", "cannot go with a script; quote the whole command");
  if (wrap !== undefined) return { bytes: Buffer.from(`#!/bin/sh\n\n${wrap}\n`), name: "wrap" };
  const isPiped = path === undefined || path === "-" || path === "/dev/stdin";
  const name = isPiped ? "standard input" : path;
  const bytes = await readFileBytes(isPiped ? "-" : path, name);
  if (bytes.length > CHUNK_BYTES) throw invalid(name, `a batch script has at most ${CHUNK_BYTES / 1024} KiB`);
  return { bytes, name };
}

/** `words` are the script and its arguments. Flags override variables, which override directives. */
export async function readBatch(
  flags: readonly Given[],
  [path, ...args]: readonly string[],
  warn: (message: string) => void,
): Promise<{ options: Options; work: Work }> {
  const wrap = new Options(flags).text("wrap");
  const { bytes, name } = await scriptOf(path, wrap);
  const script =
    wrap === undefined ? readBatchScript(bytes, name, SBATCH_FORMS) : { bytes, given: [], warnings: [] };
  script.warnings.forEach(warn);
  const misplaced = script.given.find((each) => each.name === "wrap");
  if (misplaced) throw invalid(misplaced.where, "is for the command line");
  const options = new Options([...script.given, ...givenByVariables("SBATCH"), ...flags]);
  // That parser brings the CLI's library, which is slow to load.
  const array = options.has("array")
    ? options.read("array", (await import("../array.js")).parseArray)
    : undefined;
  const output = patternOf(options, "output") ?? (array ? "slurm-%A_%a.out" : "slurm-%j.out");
  const error = patternOf(options, "error") ?? output;
  const work = {
    name: wrap === undefined ? basename(path && path !== "-" ? path : "sbatch") : name,
    command: ["$MUSTER_SCRIPT", ...args],
    env: exported(options, withoutOwnJob(process.env)),
    script: newPayload(PayloadKind.SCRIPT, keepingOnPath(script.bytes, commandsDir(process.env))),
    files: { output, error: error === output ? "" : error },
    array: array && { ...array, indexes: array.indexes.toSorted((a, b) => a - b) },
  };
  return { options, work };
}

export async function sendRequest(
  connection: Connection,
  { jobs, payloads }: Pick<Request, "jobs" | "payloads">,
  warn: (message: string) => void,
): Promise<SubmitJobsResponse> {
  await Promise.all(payloads.map((payload) => sendPayload(connection, payload)));
  const response = await submitJobs(connection, { jobs }).catch(locatedBy(optionAt));
  if (response.warning) warn(response.warning);
  return response;
}

/** For `muster submit`. Unless it is a dry run, the script and the environment are sent. */
export async function batchWork(connection: Connection, path: string, isDryRun: boolean): Promise<FileWork> {
  const warn = (message: string): void => note(`muster: warning: ${message}`);
  const { options, work } = await readBatch([], [path], warn);
  const own = options.last("wait", "test-only");
  if (own) throw invalid(own.where, 'is for sbatch; "muster submit" has --wait and --dry-run');
  const { jobs, payloads } = await requestOf(connection, options, work, warn);
  if (!isDryRun) await Promise.all(payloads.map((payload) => sendPayload(connection, payload)));
  return { jobs, queues: [], locate: (field) => `${path}: ${optionAt(field)}` };
}
