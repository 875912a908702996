import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readIfThere } from "../files.js";
import { removeCgroup } from "../supervisor/meters.js";

const MOUNT = "/sys/fs/cgroup/cpuset";
/** By then a pod has entered its cpuset, which the kernel keeps for as long as it has a process. */
const ENTERED_MS = 60_000;

/** Cpusets of cgroup v1, under the agent's own. Pods with the same CPUs share one, since making one is slow. */
export class Cpusets {
  readonly #own = /^\d+:cpuset:(.*)$/m.exec(readIfThere("/proc/self/cgroup") ?? "")?.[1];
  readonly #givenMs = new Map<string, number>();

  /** The path of one with just these CPUs, if it can be made. */
  of(list: string): string | undefined {
    if (this.#own === undefined) return undefined;
    // The list itself may be too long for a file's name.
    const path = join(
      MOUNT,
      this.#own,
      `muster-${createHash("sha256").update(list).digest("hex").slice(0, 16)}`,
    );
    this.#givenMs.set(path, performance.now());
    if (readIfThere(join(path, "cpuset.cpus"))?.trim()) return path;
    this.#sweep();
    try {
      if (!existsSync(path)) mkdirSync(path);
      writeFileSync(join(path, "cpuset.mems"), readIfThere(join(path, "..", "cpuset.mems")) ?? "");
      writeFileSync(join(path, "cpuset.cpus"), list);
      return path;
    } catch {
      return undefined;
    }
  }

  #sweep(): void {
    for (const [path, givenMs] of this.#givenMs) {
      if (performance.now() < givenMs + ENTERED_MS) continue;
      removeCgroup(path);
      if (!existsSync(path)) this.#givenMs.delete(path);
    }
  }
}
