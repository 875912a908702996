// The files that a job names. They are touched only by tools that run in its account.
import { chownSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fillOutputPath } from "../../../domain/jobs/output-path.js";
import { quoted } from "../../../domain/refusal.js";
import type { Assignment } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import { parseEnvFile } from "../../formats/env-file.js";
import { type Environment, messageOf } from "../executor.js";
import type { Account } from "./accounts.js";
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

/** Makes the pod's output file, if it names one, and gives its full path. */
export async function createOutputFile(
  assignment: Assignment,
  account: Account,
): Promise<string | undefined> {
  const { pod } = assignment;
  if (!pod?.outputPath) return undefined;
  const named = expandOutputPath(pod.outputPath, assignment, account.name);
  const base = isAbsolute(named) ? "/" : baseOf(pod, account);
  const path = resolve(base, named);
  // A working directory that the node lacks is a mistake to report, not a folder to make.
  const script = 'ls -d "$1" && mkdir -p "$2" && : >>"$3"';
  await runProgram([...become(account), "sh", "-c", script, "sh", base, dirname(path), path]).catch(
    (error: unknown) => {
      throw new Error(
        `the output file ${quoted(path)} cannot be written by ${account.name}: ${messageOf(error)}`,
      );
    },
  );
  return path;
}

/** A working directory for an account that may not enter the agent's. */
export interface Scratch {
  readonly path: string;
  readonly owner: Account;
}

export function createScratch(owner: Account): Scratch {
  const path = mkdtempSync(join(tmpdir(), "muster-job-"));
  chownSync(path, owner.uid, owner.gid);
  return { path, owner };
}

/** As its owner: root could be led out of the directory by a link. */
export async function removeScratch({ path, owner }: Scratch): Promise<void> {
  await runProgram([...become(owner), "sh", "-c", 'chmod -R u+rwX "$1"; rm -rf "$1"', "sh", path]);
}
