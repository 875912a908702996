import { existsSync, mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CPU } from "../../../domain/capacity/resources.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Logger } from "../../support/logger.js";
import { messageOf } from "../executor.js";
import { readIfThere } from "../files.js";
import { describeUse, type Meter, memoryLimitOf, requestOf } from "./meter.js";

/**
 * An agent that starts in a cgroup of this name has been given the one above it. That it may write there
 * proves nothing, since root may write anywhere.
 */
const AGENT_LEAF = "muster-agent";
const WEIGHT_PER_CPU = 100;
const MAX_WEIGHT = 10_000;

/** The cgroup that the agent was given, made ready for pods; or undefined. */
export function claimCgroup(
  logger: Logger,
  membership = readIfThere("/proc/self/cgroup") ?? "",
  mount = "/sys/fs/cgroup",
): string | undefined {
  const own = /^0::(\/.*)$/m.exec(membership)?.[1] ?? "";
  if (basename(own) !== AGENT_LEAF) return undefined;
  const given = join(mount, dirname(own));
  try {
    const offered = readIfThere(join(given, "cgroup.controllers"))?.split(/\s+/) ?? [];
    if (!offered.includes("memory")) throw new Error("it has no memory controller of cgroup v2");
    writeFileSync(
      join(given, "cgroup.subtree_control"),
      offered.includes("cpu") ? "+memory +cpu" : "+memory",
    );
    return given;
  } catch (error) {
    logger.warn(
      { cgroup: given, problem: messageOf(error) },
      "the cgroup cannot be used; a watchdog stands in",
    );
    return undefined;
  }
}

/** Makes a pod's cgroup in the agent's, moves the process into it, and gives its path. */
export function confine(given: string, key: string, pod: Pod, pid: number): string {
  const path = join(given, `pod-${key}`);
  const set = (file: string, value: number): void => writeFileSync(join(path, file), String(value));
  const setIfOffered = (file: string, value: number): void => {
    if (existsSync(join(path, file))) set(file, value);
  };
  try {
    mkdirSync(path, { recursive: true });
    if (memoryLimitOf(pod) > 0) {
      set("memory.max", memoryLimitOf(pod));
      setIfOffered("memory.swap.max", 0);
    }
    setIfOffered("memory.oom.group", 1);
    const weight = Math.round((WEIGHT_PER_CPU * Number(requestOf(pod, CPU))) / 1000);
    setIfOffered("cpu.weight", Math.min(Math.max(weight, 1), MAX_WEIGHT));
    set("cgroup.procs", pid);
    return path;
  } catch (error) {
    removeCgroup(path);
    throw new Error(`its cgroup could not be made: ${messageOf(error)}`);
  }
}

function removeCgroup(path: string): void {
  try {
    rmdirSync(path);
  } catch {
    // It went with a restart of the machine, or the job made cgroups of its own in it.
  }
}

/** Reads what the kernel has counted and done. */
export class CgroupMeter implements Meter {
  peakBytes = 0;

  constructor(
    private readonly path: string,
    private readonly limitBytes: number,
  ) {}

  check(): string | undefined {
    const bytes = Number(this.#read("memory.peak") || this.#read("memory.current"));
    const events = this.#read("memory.events");
    const reachedLimit = /^oom [1-9]/m.test(events);
    // Before Linux 5.19 there is no memory.peak, and samples miss the last rise.
    this.peakBytes = Math.max(this.peakBytes, bytes, reachedLimit ? this.limitBytes : 0);
    if (!/^oom_kill [1-9]/m.test(events)) return undefined;
    const what = reachedLimit ? "ran out of memory" : "was killed when the node ran out of memory";
    return `${what}: ${describeUse(this.limitBytes, this.peakBytes)}`;
  }

  pids(): number[] {
    // A process of another PID namespace is listed as 0, which kill() takes for the caller's own group.
    return this.#read("cgroup.procs")
      .split("\n")
      .map(Number)
      .filter((pid) => pid > 0 && pid !== process.pid);
  }

  close(): void {
    removeCgroup(this.path);
  }

  #read(file: string): string {
    return readIfThere(join(this.path, file)) ?? "";
  }
}
