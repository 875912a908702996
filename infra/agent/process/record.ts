import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { fromBinary } from "@bufbuild/protobuf";
import { DEFAULT_GRACE_SECONDS } from "../../../domain/jobs/limits.js";
import { quoted } from "../../../domain/refusal.js";
import { encode } from "../../../domain/wire/encode.js";
import { type Assignment, AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { type PodStart, PodStartSchema } from "../../../gen/muster/v1/run_pb.js";
import { type Container, SignalScope } from "../../../gen/muster/v1/spec_pb.js";
import type { Environment } from "../executor.js";
import { mendFile, reasonOf } from "../files.js";
import { RECORD_FILE, type Signal, type Terms } from "../supervisor/protocol.js";
import type { Annex } from "./archive.js";
import type { Pinning } from "./fence.js";
import { memoryLimitOf } from "./requests.js";
import { type OutputFile, removeScratch, type Scratch } from "./user-files.js";

export interface StepSummary {
  readonly name: string;
  readonly program: string;
  readonly dir: string;
  /** Set if it runs in one. */
  readonly image?: string | undefined;
}

/** All that a later agent needs to adopt a pod. The supervisor writes it before it runs anything. */
export interface PodRecord {
  readonly assignment: Assignment;
  readonly start: PodStart;
  readonly startMs: number;
  /** Only for a pod of 0.1.0: its shell wrapper, which leads its session. */
  readonly pid?: number;
  readonly birth?: string;
  readonly tag: string;
  readonly steps: readonly StepSummary[];
  readonly segmentBytes: number;
  readonly hookEnv: Environment;
  readonly cgroup?: string;
  readonly deviceIds?: readonly string[];
  readonly pinning?: Pinning | undefined;
  readonly removals?: Terms["removals"];
  readonly scratch?: Scratch;
  readonly outputFile?: OutputFile;
}

type Stored = Omit<PodRecord, "assignment" | "start"> & { assignment: string; start: string };

function textOf(record: PodRecord): string {
  return JSON.stringify({
    ...record,
    assignment: Buffer.from(encode(AssignmentSchema, record.assignment)).toString("base64"),
    start: Buffer.from(encode(PodStartSchema, record.start)).toString("base64"),
  } satisfies Stored);
}

/** Throws, naming the file, if it is missing or damaged. */
export function readRecord(dir: string): PodRecord {
  const path = join(dir, RECORD_FILE);
  try {
    const stored: Stored = JSON.parse(readFileSync(path, "utf8"));
    const assignment = fromBinary(AssignmentSchema, Buffer.from(stored.assignment, "base64"));
    const isWhole =
      assignment.ref && assignment.pod && typeof stored.tag === "string" && Array.isArray(stored.steps);
    if (!isWhole || !(stored.segmentBytes > 0)) throw new Error("a field is missing");
    return { ...stored, assignment, start: fromBinary(PodStartSchema, Buffer.from(stored.start, "base64")) };
  } catch (error) {
    throw new Error(`its record on the node, ${path}, is damaged: ${reasonOf(error)}`);
  }
}

export function ownerIn(dir: string): string {
  return readRecord(dir).assignment.owner;
}

export function keptCopyOf(dir: string): Annex | undefined {
  const { scratch } = readRecord(dir);
  return scratch?.isKept ? { path: scratch.path, remove: () => removeScratch(scratch) } : undefined;
}

/** An ended pod's record is kept with its output, and needs none of its secrets. */
export function forgetPayloads(dir: string, record: PodRecord): void {
  const { spec, pod } = record.assignment;
  if (!spec?.payloads.length || !pod) return;
  const bare = (containers: Container[]): Container[] => containers.map((each) => ({ ...each, env: [] }));
  const assignment = {
    ...record.assignment,
    pod: { ...pod, containers: bare(pod.containers), initContainers: bare(pod.initContainers) },
    env: [],
    script: new Uint8Array(),
  };
  try {
    mendFile(join(dir, RECORD_FILE), textOf({ ...record, assignment }));
  } catch {
    // On a full disk the exit matters more, and the record goes with the output.
  }
}

export function signalOf(name: string, scope: SignalScope): Signal {
  if (!Object.hasOwn(constants.signals, name)) throw new Error(`this node has no signal ${quoted(name)}`);
  return {
    name: name as NodeJS.Signals,
    mainOnly: scope === SignalScope.MAIN,
    ...(scope === SignalScope.STEPS && { stepsOnly: true }),
  };
}

export function termsOf(key: string, record: PodRecord): Terms {
  const { tag, cgroup, segmentBytes, removals } = record;
  const { pod } = record.assignment;
  const { warning, deadlineSeconds = 0, graceSeconds = DEFAULT_GRACE_SECONDS } = pod ?? {};
  return {
    key,
    record: textOf(record),
    tag,
    graceMs: 1000 * graceSeconds,
    deadlineSeconds,
    warning: warning && { ...signalOf(warning.signal, warning.scope), secondsBefore: warning.secondsBefore },
    memoryBytes: memoryLimitOf(pod),
    cgroup,
    segmentBytes,
    removals,
  };
}
