// The files that a job names. They are touched only by tools that run in its account.
import { chownSync, mkdtempSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fillOutputPath } from "../../../domain/jobs/output-path.js";
import { quoted } from "../../../domain/refusal.js";
import type { Assignment, PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import { Cause, type PodExit } from "../../../gen/muster/v1/run_pb.js";
import { OpenMode, type Pod } from "../../../gen/muster/v1/spec_pb.js";
import { parseEnvFile } from "../../formats/env-file.js";
import { oneLine } from "../../support/words.js";
import { type Environment, messageOf } from "../executor.js";
import { reasonOf } from "../files.js";
import { OUTLIVED_SIGNALS } from "../supervisor/spawners.js";
import type { Account } from "./accounts.js";
import { NodeFault } from "./health.js";
import { runProgram } from "./programs.js";
import { become } from "./run-as.js";

const MAX_ENV_FILE_KIB = 64;

/** What a relative path starts from. */
function baseOf({ containers }: Pod, { home }: Account): string {
  const dir = containers[0]?.workingDir ?? "";
  return isAbsolute(dir) ? dir : home;
}

export async function readEnvFiles(pod: Pod, account: Account): Promise<Environment> {
  const env: Environment = {};
  const limit = 1024 * MAX_ENV_FILE_KIB;
  for (const path of pod.envFiles.map((name) => resolve(baseOf(pod, account), name))) {
    const command = [...become(account), "head", "-c", String(limit + 1), path];
    const bytes = await runProgram(command).catch((error: unknown) => {
      throw new Error(`the env file ${quoted(path)} cannot be read by ${account.name}: ${messageOf(error)}`);
    });
    if (bytes.length > limit) throw new Error(`the env file ${quoted(path)} is over ${MAX_ENV_FILE_KIB} KiB`);
    Object.assign(env, parseEnvFile(bytes, path));
  }
  return env;
}

export function expandOutputPath(pattern: string, assignment: Assignment, user: string): string {
  const { ref, spec, rank, attempt, node } = assignment;
  const values = {
    j: ref?.jobId ?? "",
    x: spec?.name ?? "",
    a: spec?.array?.index ?? 0,
    r: rank,
    n: attempt,
    N: node,
    u: user,
  };
  return fillOutputPath(pattern, "outputPath", (letter) => String(values[letter]).replaceAll("/", "_"));
}

export interface OutputFile {
  readonly path: string;
  readonly owner: Account;
  readonly umask: string;
  /** It is a batch script's, whose readers expect nothing in it about an exit code. */
  readonly isBatch?: boolean;
}

/** In octal. A job that came with none keeps its files to itself. */
export function umaskOf({ umask = 0o077 }: Pod): string {
  return (umask & 0o777).toString(8).padStart(3, "0");
}

function shellFor({ path, owner, umask }: OutputFile, script: string, ...args: string[]): string[] {
  return [...become(owner), "sh", "-c", `umask ${umask}; ${script}`, "sh", path, ...args];
}

/** The program that appends its input to the file. It must outlive the signals of a shutdown. */
export function writerOf(file: OutputFile): string[] {
  return shellFor(file, `trap '' ${OUTLIVED_SIGNALS}; exec cat >>"$1"`);
}

/** Ends the file with a line that says why the run did not succeed, unless an earlier agent has. */
export async function noteFailure(
  file: OutputFile,
  { jobId }: PodRef,
  { cause, message }: PodExit,
): Promise<void> {
  if (file.isBatch && (cause === Cause.EXIT_CODE || cause === Cause.UNSPECIFIED)) return;
  const line = oneLine(
    `muster: job ${jobId} did not succeed: ${message || "it ended on the warning of its deadline"}`,
  );
  const script = `if [ -f "$1" ]; then
  [ "$(tail -n 1 "$1")" != "$2" ] || exit 0
  [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
fi
printf '%s\\n' "$2" >>"$1"`;
  await runProgram(shellFor(file, script, line));
}

/** Makes the pod's output file, or another that `pattern` names, if there is one. */
export async function createOutputFile(
  assignment: Assignment,
  account: Account,
  pattern = assignment.pod?.outputPath,
): Promise<OutputFile | undefined> {
  const { pod, spec } = assignment;
  if (!pod || !pattern) return undefined;
  const named = expandOutputPath(pattern, assignment, account.name);
  const base = isAbsolute(named) ? "/" : baseOf(pod, account);
  const path = resolve(base, named);
  // A working directory that the node lacks is a mistake to report, not a folder to make.
  const script = `ls -d "$2" && mkdir -p "$3" && : ${spec?.slurm?.openMode === OpenMode.TRUNCATE ? ">" : ">>"}"$1"`;
  const file = { path, owner: account, umask: umaskOf(pod), isBatch: spec?.slurm && true };
  await runProgram(shellFor(file, script, base, dirname(path))).catch((error: unknown) => {
    throw new Error(
      `the output file ${quoted(path)} cannot be written by ${account.name}: ${messageOf(error)}`,
    );
  });
  return file;
}

/** A working directory for an account that may not enter the agent's, or for files that came with the job. */
export interface Scratch {
  readonly path: string;
  readonly owner: Account;
  /** A job's copy of its directory holds its results, so it stays for as long as the pod's output. */
  readonly isKept?: boolean;
  /** A folder of root's that holds it alone. */
  readonly fence?: string;
}

export function createScratch(owner: Account): Scratch {
  try {
    const path = mkdtempSync(join(tmpdir(), "muster-job-"));
    chownSync(path, owner.uid, owner.gid);
    return { path, owner };
  } catch (error) {
    throw new NodeFault(
      `its working directory could not be made in ${tmpdir()}: ${reasonOf(error)}`,
      tmpdir(),
    );
  }
}

/** As its owner: root could be led out of the directory by a link. */
export async function removeScratch({ path, owner, fence }: Scratch): Promise<void> {
  const script = `chmod -R u+rwX "$1"; ${fence ? 'find "$1" -mindepth 1 -delete' : 'rm -rf "$1"'}`;
  await runProgram([...become(owner), "sh", "-c", script, "sh", path]);
  for (const dir of fence ? [path, fence] : []) await rmdir(dir);
}
