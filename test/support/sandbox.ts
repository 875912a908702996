import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Outcome, Process, type SpawnOptions } from "./process.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const MUSTER = join(ROOT, "dist/cmd/muster.js");

/** Jobs outlive their agents by design. Those of a sandbox are known by its directory in their environment. */
function killStrays(dir: string): void {
  const pids = process.platform === "linux" ? readdirSync("/proc").filter((name) => /^\d+$/.test(name)) : [];
  for (const pid of pids) {
    try {
      const variables = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      const path = variables.find((variable) => variable.startsWith("PATH="));
      if (path?.includes(join(dir, "bin"))) process.kill(Number(pid), "SIGKILL");
    } catch {
      // It has just ended, or is someone else's.
    }
  }
}

/** A temporary directory with its own XDG homes, and the processes started in it. */
export class Sandbox {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), "muster-test-")));
  readonly stateDir = this.path("state/muster");
  readonly env: NodeJS.ProcessEnv = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(MUSTER_|NODE_ENV$)/.test(name))),
    PATH: `${this.path("bin")}:${process.env.PATH}`,
    // No agent may find this machine's Podman or Docker, and ask a registry for an image.
    MUSTER_RUNTIME: "none",
    XDG_STATE_HOME: this.path("state"),
    XDG_CONFIG_HOME: this.path("config"),
    XDG_CACHE_HOME: this.path("cache"),
  };
  /** For the `node` of each `muster` that it starts. */
  readonly nodeFlags: string[] = [];
  private readonly processes: Process[] = [];

  path(...parts: string[]): string {
    return join(this.dir, ...parts);
  }

  /** Returns the file's path. What is written to `bin/` is on the PATH. */
  write(name: string, content: string | Uint8Array, mode?: number): string {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content, { mode });
    return this.path(name);
  }

  spawnProgram(program: string, args: string[], options: SpawnOptions = {}): Process {
    const child = new Process(program, args, {
      cwd: this.dir,
      ...options,
      env: { ...this.env, ...options.env },
    });
    this.processes.push(child);
    return child;
  }

  /** Starts `muster ARGS…`. */
  spawn(args: string[], options?: SpawnOptions): Process {
    return this.spawnProgram(process.execPath, [...this.nodeFlags, MUSTER, ...args], options);
  }

  /** Runs `muster ARGS…` to its end, whatever its exit code. */
  cli(args: string[], options?: SpawnOptions): Promise<Outcome> {
    return this.spawn(args, options).exited;
  }

  /** Runs `muster ARGS…`, which must succeed, and returns its standard output without the last newline. */
  async ok(args: string[], options?: SpawnOptions): Promise<string> {
    const { code, stdout, stderr } = await this.cli(args, options);
    if (code !== 0) throw new Error(`muster ${args.join(" ")} exited with ${code}\n${stdout}${stderr}`);
    return stdout.trimEnd();
  }

  /** Runs `muster VERB… --json`, and parses the answer. */
  async json(args: string[], options?: SpawnOptions) {
    return JSON.parse(await this.ok([...args, "--json"], options));
  }

  async close(): Promise<void> {
    for (const child of this.processes) child.signal("SIGKILL");
    killStrays(this.dir);
    await Promise.allSettled(this.processes.map((child) => child.exited));
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}
