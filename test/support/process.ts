import { type ChildProcess, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { freePorts } from "./free-ports.js";

const PATIENCE_MS = 90_000;

/** Calls `probe` until it neither throws nor gives false or undefined, and returns what it gave. */
export async function eventually<T>(probe: () => T | Promise<T>, timeoutMs = PATIENCE_MS) {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.5, 500)) {
    let failure: unknown = new Error(`still not true after ${timeoutMs} ms: ${probe}`);
    try {
      const value = await probe();
      if (value !== false && value !== undefined) return value as Exclude<T, false | undefined>;
    } catch (error) {
      failure = error;
    }
    if (Date.now() > deadline) throw failure;
    await sleep(pauseMs);
  }
}

export async function freePort(): Promise<number> {
  return (await freePorts(1))[0] as number;
}

export interface Outcome {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface SpawnOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
  /** Leaves standard input open, for the test to write to. */
  keepInput?: boolean;
  uid?: number;
  gid?: number;
}

/** A child process and all that it has printed. */
export class Process {
  stdout = "";
  stderr = "";
  running = true;
  readonly child: ChildProcess;
  readonly exited: Promise<Outcome>;

  constructor(program: string, args: string[], { input, keepInput, ...options }: SpawnOptions) {
    this.child = spawn(program, args, options);
    this.child.stdin?.on("error", () => {});
    if (!keepInput) this.child.stdin?.end(input);
    this.child.stdout?.setEncoding("utf8").on("data", (text) => {
      this.stdout += text;
    });
    this.child.stderr?.setEncoding("utf8").on("data", (text) => {
      this.stderr += text;
    });
    this.exited = new Promise((resolve, reject) => {
      this.child.on("error", reject).on("close", (code) => {
        this.running = false;
        resolve({ code, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  get pid(): number {
    return this.child.pid as number;
  }

  /** Waits for a condition, and fails at once, with the output, if the process ends without it. */
  async until<T>(probe: () => T | Promise<T>) {
    const outcome = await eventually(async () => {
      const wasRunning = this.running;
      const value = await Promise.resolve()
        .then(probe)
        .catch(() => undefined);
      if (value !== false && value !== undefined) return { value };
      if (wasRunning) throw this.failure(`never met ${probe}`);
      return { error: this.failure("ended") };
    });
    if (outcome.error) throw outcome.error;
    return outcome.value as Exclude<T, false | undefined>;
  }

  /** Waits until standard output or standard error has this. */
  async printed(wanted: string | RegExp): Promise<void> {
    const has = (text: string) => (typeof wanted === "string" ? text.includes(wanted) : wanted.test(text));
    await this.until(() => has(this.stdout) || has(this.stderr));
  }

  signal(name: NodeJS.Signals): void {
    this.child.kill(name);
  }

  stop(name: NodeJS.Signals = "SIGTERM"): Promise<Outcome> {
    this.signal(name);
    return this.exited;
  }

  /** `kill -9`. */
  kill(): Promise<Outcome> {
    return this.stop("SIGKILL");
  }

  private failure(what: string): Error {
    const output = `${this.stdout.slice(-2000)}${this.stderr.slice(-4000)}`;
    return new Error(`${this.child.spawnargs.slice(2).join(" ")} ${what}\n${output}`);
  }
}
