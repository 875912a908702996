import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CPU } from "../../../domain/capacity/resources.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Logger } from "../../support/logger.js";
import { messageOf } from "../executor.js";
import { readIfThere } from "../files.js";
import { removeCgroup } from "../supervisor/meters.js";
import { NodeFault } from "./health.js";
import { memoryLimitOf, requestOf } from "./requests.js";

/**
 * An agent that starts in a cgroup of this name has been given the one above it. That it may write there
 * proves nothing, since root may write anywhere.
 */
const AGENT_LEAF = "muster-agent";
const WEIGHT_PER_CPU = 100;
const MAX_WEIGHT = 10_000;

/** The parent of the agent's own cgroup, if that was given to it. */
export function inheritedCgroup(
  membership = readIfThere("/proc/self/cgroup") ?? "",
  mount = "/sys/fs/cgroup",
): string | undefined {
  const own = /^0::(\/.*)$/m.exec(membership)?.[1] ?? "";
  return basename(own) === AGENT_LEAF ? join(mount, dirname(own)) : undefined;
}

/** The cgroup that the agent was given, made ready for pods; or undefined. */
export function claimCgroup(logger: Logger, given: string | undefined): string | undefined {
  if (given === undefined) return undefined;
  try {
    const offered = readIfThere(join(given, "cgroup.controllers"))?.split(/\s+/) ?? [];
    if (!offered.includes("memory")) throw new Error("it has no memory controller of cgroup v2");
    writeFileSync(
      join(given, "cgroup.subtree_control"),
      ["memory", "cpu", "cpuset"].flatMap((name) => (offered.includes(name) ? `+${name}` : [])).join(" "),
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

export function limitCgroup(path: string, pod: Pod | undefined): void {
  const set = (file: string, value: number): void => writeFileSync(join(path, file), String(value));
  const setIfOffered = (file: string, value: number): void => {
    if (existsSync(join(path, file))) set(file, value);
  };
  if (memoryLimitOf(pod) > 0) {
    set("memory.max", memoryLimitOf(pod));
    setIfOffered("memory.swap.max", 0);
  }
  setIfOffered("memory.oom.group", 1);
  const weight = Math.round((WEIGHT_PER_CPU * Number(requestOf(pod, CPU))) / 1000);
  setIfOffered("cpu.weight", Math.min(Math.max(weight, 1), MAX_WEIGHT));
}

/** Makes a pod's cgroup in the agent's, and gives its path. */
export function createCgroup(given: string, key: string, pod: Pod): string {
  const path = join(given, `pod-${key}`);
  try {
    mkdirSync(path, { recursive: true });
    limitCgroup(path, pod);
    return path;
  } catch (error) {
    removeCgroup(path);
    throw new NodeFault(`its cgroup could not be made: ${messageOf(error)}`);
  }
}
