import { type ChildProcessByStdio, spawn } from "node:child_process";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { shellWord } from "../../support/words.js";
import { processTable } from "./processes.js";
import type { Command, Leader, Terms } from "./protocol.js";

/** Signals that a job or a shutdown may send to a whole group, and that a spawner must outlive. */
export const OUTLIVED_SIGNALS = "HUP INT QUIT TERM USR1 USR2";
const SIGNAL_BASE = 128;
/** Node has no name for a real-time signal, and gives its victim the exit code 0. */
const FIRST_REALTIME_SIGNAL = 34;
const IDLE_MS = 300_000;
/** When the machine runs out of memory, the kernel is to take a job that asked for none, then any other job. */
const OOM_SCORES = { unlimited: 1000, limited: 500 };

/** Paths that a container's standard streams are opened from. All three are the same for a terminal. */
export type Streams = readonly [stdin: string, stdout: string, stderr: string];

export interface Progress {
  /** The container's first process exists, and a signal to its group will reach it. */
  forked(): void;
  refused(reason: string): void;
}

/**
 * Nothing of the job's is acted on before the change of account: a variable such as LD_PRELOAD would take over
 * the program that makes the change. So a second shell runs the script, and reads it from a pipe too.
 */
function programOf({ script, become }: Command, streams: Streams, { cgroup, memoryBytes }: Terms): string {
  const [stdin, stdout, stderr] = streams.map(shellWord);
  const isTerminal = stdin === stdout;
  const setUp = [
    isTerminal
      ? `exec 5>&1 3<>${stdin} >&3 2>&3; stty iutf8 <&3`
      : `exec 5>&1 3<${stdin} >${stdout} 2>${stderr}`,
    cgroup ? `echo 0 >${shellWord(`${cgroup}/cgroup.procs`)} || exit` : "",
    // Only Linux has it.
    `{ echo ${OOM_SCORES[memoryBytes > 0 ? "limited" : "unlimited"]} >/proc/self/oom_score_adj; } 2>/dev/null`,
    "echo forked >&5",
  ].join("\n");
  const whole = `{\n${script}\n} <&3 3<&-\n`;
  const shell = [...become, "/bin/sh", "-s"].map(shellWord).join(" ");
  const run =
    become.length > 0 ? `printf %s ${shellWord(whole)} | (${setUp}\nexec ${shell})` : `(${setUp}\n${whole})`;
  // The leader of a session that opens a terminal makes it the session's controlling one.
  const control = isTerminal ? `true <>${stdin}; ` : "";
  // It is one list, so none of it runs unless all of it arrived.
  return `${control}${run}; echo "exited $?"\n`;
}

/**
 * A shell that leads a session, and runs one container after another in it. Node's own `spawn` takes several
 * times as long to fork, blocks while a dead file server is asked for the program, and reports death by a
 * real-time signal as success. Commands come through a pipe, so no secret is in arguments or on disk.
 */
export class Spawner {
  readonly leader: Leader;
  isAlive = true;
  /** Its session can have no other. */
  hasTerminal = false;
  idleSinceMs = 0;
  readonly #shell: ChildProcessByStdio<Writable, Readable, null>;
  #running: (Progress & { exited(code: number): void }) | undefined;
  #partial = "";

  constructor() {
    const shell = spawn("/bin/sh", ["-s", "muster-spawner"], {
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    });
    shell.on("error", () => {});
    if (shell.pid === undefined)
      throw new Error("/bin/sh did not start: the node may be out of processes or files");
    this.#shell = shell;
    this.leader = { pid: shell.pid, birth: processTable().info(shell.pid)?.birth ?? "" };
    shell.stdin.on("error", () => {}).write(`trap : ${OUTLIVED_SIGNALS}\n`);
    shell.stdout.on("error", () => {}).setEncoding("utf8");
    shell.stdout.on("data", (text: string) => this.#hear(text));
    shell.once("exit", (code, signal) => {
      this.isAlive = false;
      // What the shell said before it died is read first.
      const exitCode = code || SIGNAL_BASE + (signal ? constants.signals[signal] : FIRST_REALTIME_SIGNAL);
      setImmediate(() => setImmediate(() => this.#running?.exited(exitCode)));
    });
  }

  /** Gives the exit code, which is 128 + N for signal N. */
  run(command: Command, streams: Streams, terms: Terms, progress: Progress): Promise<number> {
    return new Promise((exited) => {
      this.#running = { exited, ...progress };
      this.hasTerminal ||= streams[0] === streams[1];
      this.#shell.stdin.write(programOf(command, streams, terms));
    });
  }

  close(): void {
    this.#shell.kill("SIGKILL");
  }

  #hear(text: string): void {
    const lines = (this.#partial + text).split("\n");
    this.#partial = lines.pop() ?? "";
    for (const [word, ...detail] of lines.map((line) => line.split(" "))) {
      if (word === "forked") this.#running?.forked();
      else if (word === "refused") this.#running?.refused(detail.join(" "));
      else if (word === "exited") this.#running?.exited(Number(detail[0]));
    }
  }
}

/** Keeps spawners for a while after their pods have ended. */
export class Spawners {
  #idle: Spawner[] = [];

  take(): Spawner {
    for (let spawner = this.#idle.pop(); spawner; spawner = this.#idle.pop())
      if (spawner.isAlive) return spawner;
    return new Spawner();
  }

  /** Its session must have no other process. */
  giveBack(spawner: Spawner): void {
    spawner.idleSinceMs = performance.now();
    this.#idle.push(spawner);
  }

  /** One is kept, so that a lone job starts at once. */
  trim(): void {
    while (this.#idle.length > 1 && (this.#idle[0]?.idleSinceMs ?? 0) < performance.now() - IDLE_MS) {
      this.#idle.shift()?.close();
    }
  }
}
