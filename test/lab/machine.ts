import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Process, ROOT, type Sandbox } from "../support/muster.js";
import { END_EVERY_PROCESS } from "../support/reboots.js";

const PATIENCE_MS = 120_000;
const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/** A machine has its own of each, so nothing that it does reaches the host's. The sandbox may be in the last. */
const OWN = ["etc", "usr/local", "var", "home", "root", "tmp"];

/** Process 1, in the folder that is its disk. It boots at the first line of its input, and shuts down at the end. */
const INIT = `set -e
read -r pid _ </proc/self/stat; mount -t proc none /proc
hostname "$1"; ip link set lo up
mount --bind -o ro "$2" usr/local/share/node_modules; mount --bind -o ro "$3" usr/local/bin/node
mount --bind ../home home; mount --bind boot-id /proc/sys/kernel/random/boot_id
mount -t tmpfs none /sys/fs/cgroup; mount -t tmpfs -o mode=755 none /run; mkdir /run/systemd /run/machines
for dir in ${OWN.join(" ")}; do mount --no-canonicalize --rbind $dir /$dir; done
cd /; export PATH=${PATH}; echo "pid $pid"
read -r _; systemctl default; echo booted; set +e
read -r _; systemctl poweroff
${END_EVERY_PROCESS}`;

/** A set of namespaces with a disk that lasts through reboots, and the stand-ins in bin/. It needs root. */
export class Machine {
  /** Of its process 1, as the host sees it. */
  pid = 0;
  #init: Process;

  constructor(
    private readonly box: Sandbox,
    readonly name: string,
  ) {}

  /** Makes its disk. */
  install(hosts: string): void {
    for (const dir of [...OWN, "var/lib", "var/log", "usr/local/share/node_modules", "../home"])
      mkdirSync(this.path(dir), { recursive: true });
    execFileSync("cp", ["--archive", "/etc/.", this.path("etc")]);
    mkdirSync(this.path("etc/systemd/system"), { recursive: true });
    cpSync(join(import.meta.dirname, "bin"), this.path("usr/local/bin"), { recursive: true });
    const files = { "etc/hosts": hosts, "etc/machine-id": randomUUID(), "usr/local/bin/node": "" };
    for (const [file, text] of Object.entries(files)) {
      // The copy of /etc may have links to the host's files.
      rmSync(this.path(file), { force: true });
      writeFileSync(this.path(file), text);
    }
  }

  /** Where the host finds one of its files. */
  path(file: string): string {
    return this.box.path(this.name, file);
  }

  /** Its processes lie inside those of `parent`, which can then enter it. `connect` runs before its units start. */
  async boot(connect: () => Promise<unknown>, parent?: Machine): Promise<void> {
    rmSync(this.path("tmp"), { recursive: true });
    mkdirSync(this.path("tmp"));
    chmodSync(this.path("tmp"), 0o1777);
    writeFileSync(this.path("boot-id"), `${randomUUID()}\n`);
    const apart = ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount", "--kill-child"];
    const init = ["bash", "-c", INIT, "init", this.name, join(ROOT, "node_modules"), process.execPath];
    const [program, ...args] = [
      ...(parent ? ["nsenter", "-p", "-t", `${parent.pid}`] : []),
      ...apart,
      ...init,
    ];
    this.#init = this.box.spawnProgram(program, args, { cwd: this.path("."), keepInput: true });
    this.pid = Number(await this.#init.until(() => /^pid (\d+)\n/.exec(this.#init.stdout)?.[1]));
    await connect();
    this.#init.child.stdin.write("\n");
    await this.#init.printed("booted");
  }

  async shutDown(): Promise<void> {
    this.#init.child.stdin.end();
    await this.#init.exited;
  }

  async cutPower(): Promise<void> {
    process.kill(this.pid, "SIGKILL");
    await this.#init.exited;
  }

  /** The host's command that runs a script here, in a user's home. */
  command(user: string, script: string): string[] {
    const home = user === "root" ? "/root" : `/home/${user}`;
    const become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"];
    const login = ["env", "-i", "-C", home, `HOME=${home}`, `USER=${user}`, `PATH=${PATH}`, "TERM=xterm"];
    return ["nsenter", "--all", "-t", `${this.pid}`, ...become, ...login, "bash", "-ec", script];
  }

  start(user: string, script: string, input?: string): Process {
    const [program, ...args] = this.command(user, script);
    return this.box.spawnProgram(program, args, { input });
  }

  /** The script must succeed. Gives its standard output without the last newline. */
  async run(user: string, script: string, input?: string): Promise<string> {
    const child = this.start(user, script, input);
    const outcome = await Promise.race([child.exited, sleep(PATIENCE_MS, undefined, { ref: false })]);
    if (outcome?.code === 0) return outcome.stdout.trimEnd();
    const end = outcome ? `exited with ${outcome.code}` : "has not ended";
    throw new Error(`${user}@${this.name}: ${script}\n${end}\n${child.stdout}${child.stderr}`);
  }
}
