// What an agent makes of the pods and processes that an earlier one left.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { DEFAULT_GRACE_SECONDS } from "../../../domain/jobs/limits.js";
import { AssignmentSchema, type PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import { PodStartSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Logger } from "../../support/logger.js";
import { messageOf, refOfKey } from "../executor.js";
import { Census } from "../supervisor/census.js";
import { processTable, sendSignal } from "../supervisor/processes.js";
import { PODS_DIR } from "../supervisor/protocol.js";
import { parseStatus, readStatusText, type Status } from "../supervisor/status.js";
import { nodeFault } from "../supervisor/stops.js";
import { ownAccount } from "./accounts.js";
import { limitCgroup } from "./cgroups.js";
import type { LaunchSettings } from "./launcher.js";
import { type PodRecord, readRecord } from "./record.js";

const LOOK_EVERY_MS = 100;

export interface Found {
  readonly key: string;
  readonly ref: PodRef;
  readonly record: PodRecord;
  readonly status: Status;
  /** The pod has no process left, or will have none once the strays are gone. */
  readonly isOver: boolean;
}

function linkOf(path: string): string {
  try {
    return readlinkSync(path);
  } catch {
    return "";
  }
}

/** Begins the tag of every pod of this directory, so that its processes are known even if it is wiped. */
export function tagPrefixOf(dir: string): string {
  const place = `${linkOf("/proc/self/ns/pid")} ${realpathSync(dir)}`;
  return `${createHash("sha256").update(place).digest("hex").slice(0, 16)}.`;
}

/** A pod whose record is damaged keeps its result if it has one, and otherwise runs again. */
function withoutRecord(key: string, ref: PodRef, status: Status, problem: string): Found {
  const steps = status.began.map((index) => ({ name: `${index}`, program: "", dir: "" }));
  const messages = { assignment: create(AssignmentSchema, { ref }), start: create(PodStartSchema) };
  const record = { ...messages, steps, startMs: 0, tag: "", segmentBytes: 0, hookEnv: {} };
  const stop = status.over ? status.stop : nodeFault(problem);
  return { key, ref, record, status: { ...status, stop }, isOver: true };
}

/** `isHeld` says whether a live supervisor has the pod. */
export function findPods(dir: string, isHeld: (key: string) => boolean, logger: Logger): Found[] {
  const prefix = tagPrefixOf(dir);
  return readdirSync(join(dir, PODS_DIR)).flatMap((key): Found | [] => {
    const podDir = join(dir, PODS_DIR, key);
    const status = parseStatus(readStatusText(podDir));
    const ref = refOfKey(key);
    if (!ref) return [];
    let record: PodRecord;
    try {
      record = readRecord(podDir);
    } catch (error) {
      logger.warn({ problem: messageOf(error) }, "a pod cannot be adopted");
      return withoutRecord(key, ref, status, messageOf(error));
    }
    if (isHeld(key)) return { key, ref, record, status, isOver: false };
    const table = processTable();
    const runs = !status.over && status.leaders.some(({ pid, birth }) => table.info(pid)?.birth === birth);
    if (runs && !record.tag.startsWith(prefix)) {
      throw new Error(
        `${dir} is a copy of another agent's directory, whose jobs still run; give this agent an empty one`,
      );
    }
    return { key, ref, record, status, isOver: status.over };
  });
}

/**
 * Ends the processes of this directory's pods whose records are gone, so that no second copy of a job runs
 * beside them and no other job is given their GPUs. A wrapper of 0.1.0 is known by its working directory.
 */
export async function endStrays(dir: string, found: readonly Found[], logger: Logger): Promise<void> {
  const [prefix, podsDir] = [tagPrefixOf(dir), join(realpathSync(dir), PODS_DIR, "/")];
  const known = new Set(found.map(({ record }) => record.tag));
  const census = new Census();
  const tags = new Set<string>();
  for (const pid of census.table.pids()) {
    const tag = census.table.tag(pid);
    if (!tag || known.has(tag) || pid === process.pid) continue;
    if (tag.startsWith(prefix) || (!tag.includes(".") && linkOf(`/proc/${pid}/cwd`).startsWith(podsDir)))
      tags.add(tag);
  }
  const killAtMs = performance.now() + 1000 * DEFAULT_GRACE_SECONDS;
  for (let isFirst = true; tags.size > 0; isFirst = false) {
    census.refresh();
    const pids = [...tags].flatMap((tag) => census.members(tag)).map(({ pid }) => pid);
    if (pids.length === 0) return;
    if (isFirst) logger.warn({ pids }, "stopping processes of jobs whose records are gone");
    const signals = isFirst ? (["SIGTERM", "SIGCONT"] as const) : [];
    for (const signal of performance.now() < killAtMs ? signals : (["SIGKILL"] as const)) {
      for (const pid of pids) sendSignal(pid, signal);
    }
    await sleep(LOOK_EVERY_MS);
  }
}

/** Gives an adopted pod back what went with the earlier agent. systemd may have reset its cgroup's limits. */
export async function resume(
  { assignment, hookEnv, cgroup }: PodRecord,
  settings: LaunchSettings,
  logger: Logger,
): Promise<void> {
  const warn = (err: unknown): void =>
    logger.warn({ err, job: assignment.ref?.jobId }, "a pod was adopted only in part");
  const { uid } = await settings.accountFor(assignment).catch(ownAccount);
  for (const hook of settings.hooks) await hook.attach(assignment, uid, hookEnv).catch(warn);
  try {
    if (cgroup && existsSync(cgroup)) limitCgroup(cgroup, assignment.pod);
  } catch (error) {
    warn(error);
  }
}
