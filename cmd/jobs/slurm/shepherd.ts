// Tasks and allocations outlast any outage, so a node cannot tell that their srun or salloc was killed. A shell that
// waits for the end of a pipe can: it then has clean-up.ts end what was left.
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { fileURLToPath } from "node:url";
import { ignore } from "../../../infra/support/async.js";

export interface Remains {
  readonly sessions?: readonly string[];
  readonly step?: {
    readonly jobId: string;
    readonly runId: string;
    readonly step: { id: number; name: string; pods: number[]; tasks: number };
  };
  /** A job's id. */
  readonly allocation?: string;
}

const SCRIPT = `trap '' HUP INT TERM USR1 USR2
last={}
while IFS= read -r line; do last=$line; done
[ "$last" = {} ] || printf %s "$last" | "$0" -e 'require(process.argv[1]).runBundle("slurm.clean-up")' "$1"`;

let remains: Remains = {};
let shepherd: ChildProcess | undefined;

/** Changes what is to be ended if this process dies. Undefined takes a part back. */
export function leaveBehind(change: Remains): void {
  if (!shepherd) {
    const runner = fileURLToPath(new URL("_run.cjs", import.meta.url));
    shepherd = spawn("/bin/sh", ["-c", SCRIPT, process.execPath, runner], {
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
    }).on("error", ignore);
    shepherd.unref();
    (shepherd.stdin as Socket | null)?.on("error", ignore).unref();
  }
  remains = { ...remains, ...change };
  shepherd.stdin?.write(`${JSON.stringify(remains)}\n`);
}
