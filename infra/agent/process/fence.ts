// Keeps a pod from the GPUs and CPUs that it was not given. Only root can build a fence, or leave one.
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "../../support/logger.js";
import { shellWord } from "../../support/words.js";
import { messageOf } from "../executor.js";
import { readIfThere } from "../files.js";
import type { Found } from "../gpus/tool.js";
import { Cpusets } from "./cpusets.js";
import { NodeFault } from "./health.js";
import { SYSTEM_PATH } from "./programs.js";

/** Mounts that the machine makes later, as an automounter does, still reach the pod. */
const UNSHARE = ["/usr/bin/env", `PATH=${SYSTEM_PATH}`, "unshare", "--mount", "--propagation", "slave"];

export interface FenceOptions {
  readonly logger: Logger;
  readonly isolation?: boolean;
  readonly devDir?: string;
}

/** The CPUs of one pod, and how many it asked for. */
export interface Pinning {
  readonly cpus: readonly number[];
  readonly wanted: number;
}

function ownCpus(): number[] {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(readIfThere("/proc/self/status") ?? "")?.[1] ?? "";
  return [...list.matchAll(/(\d+)(?:-(\d+))?/g)].flatMap(([, first, last = first]) =>
    Array.from({ length: Number(last) - Number(first) + 1 }, (_, offset) => Number(first) + offset),
  );
}

export class Fences {
  readonly #isOn: boolean;
  readonly #cpus: number[];
  readonly #cpusets = new Cpusets();
  #canUnshare: boolean | undefined;

  constructor(
    private readonly options: FenceOptions,
    offeredCpus: number,
    /** The cgroup (v2) in which each pod gets its own. */
    private readonly cgroup: string | undefined,
  ) {
    this.#isOn = options.isolation !== false && process.platform === "linux" && process.getuid?.() === 0;
    const cpus = ownCpus();
    // A node that offers more CPUs than it has is meant to be shared.
    this.#cpus = this.#isOn && offeredCpus <= cpus.length ? cpus : [];
  }

  /** The device files that a pod with `own` may not open. */
  filesBeyond(own: readonly Found[], all: readonly Found[]): string[] {
    if (!this.#isOn || own.some(({ file }) => !file)) return [];
    const { devDir = "/dev" } = this.options;
    const others = all.flatMap(({ file }) =>
      file && !own.some((device) => device.file === file) ? file : [],
    );
    const files = [...new Set(others)].map((file) => join(devDir, file)).filter((path) => existsSync(path));
    return files.length > 0 && this.#mayUnshare() ? files : [];
  }

  /** The CPUs that the node's other pods lean on least. */
  pin(wanted: number, others: () => readonly Pinning[]): Pinning | undefined {
    if (wanted === 0 || wanted >= this.#cpus.length) return undefined;
    const loads = new Map<number, number>();
    for (const other of others())
      for (const cpu of other.cpus) loads.set(cpu, (loads.get(cpu) ?? 0) + other.wanted / other.cpus.length);
    const byLoad = this.#cpus.toSorted((a, b) => (loads.get(a) ?? 0) - (loads.get(b) ?? 0));
    return { cpus: byLoad.slice(0, Math.ceil(wanted)).sort((a, b) => a - b), wanted };
  }

  /** The words that put a command behind the fence. `podCgroup` is the pod's own, in `cgroup`. */
  wordsFor(files: readonly string[], pinning: Pinning | undefined, podCgroup: string | undefined): string[] {
    // No device can be opened through a mount with nodev. Unlike cgroup v2's own control, this needs no BPF program.
    const mounts = files.map(shellWord).map((file) => `mount --bind -o nodev ${file} ${file}`);
    const steps = [...mounts, ...(pinning ? this.#confine(pinning.cpus.join(), podCgroup) : [])];
    if (steps.length === 0) return [];
    const script = `${steps.map((step) => `${step} || exit 126`).join("\n")}\nexec "$@"`;
    return [...(files.length > 0 ? UNSHARE : []), "/bin/sh", "-c", script, "muster-fence"];
  }

  /** Gives the commands that are left for the pod's first process. */
  #confine(list: string, podCgroup: string | undefined): string[] {
    try {
      if (podCgroup && this.#hasCpusetV2()) {
        writeFileSync(join(podCgroup, "cpuset.cpus"), list);
        return [];
      }
    } catch (error) {
      throw new NodeFault(`its CPUs could not be set: ${messageOf(error)}`);
    }
    const cpuset = this.#cpusets.of(list);
    // An affinity binds every program that does not set its own.
    const affinity = `PATH=${SYSTEM_PATH} taskset -pc ${list} $$ >/dev/null`;
    return [cpuset ? `{ echo 0 >${shellWord(cpuset)}/tasks; } 2>/dev/null || ${affinity}` : affinity];
  }

  #hasCpusetV2(): boolean {
    return /\bcpuset\b/.test(readIfThere(join(this.cgroup ?? "", "cgroup.subtree_control")) ?? "");
  }

  #mayUnshare(): boolean {
    if (this.#canUnshare !== undefined) return this.#canUnshare;
    const [program = "", ...args] = UNSHARE;
    const { status, stderr } = spawnSync(program, [...args, "true"], { encoding: "utf8" });
    this.#canUnshare = status === 0;
    if (status !== 0)
      this.options.logger.warn({ problem: stderr }, "jobs cannot be kept from each other's GPUs");
    return this.#canUnshare;
  }
}
