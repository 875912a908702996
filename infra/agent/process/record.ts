import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { type Assignment, AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { type PodStart, PodStartSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Environment } from "../executor.js";
import { readJson } from "../files.js";
import type { Scratch } from "./user-files.js";

export interface StepSummary {
  readonly name: string;
  readonly program: string;
  readonly dir: string;
}

/** All that a later agent needs to adopt a pod. Written before the wrapper is given anything to run. */
export interface PodRecord {
  readonly assignment: Assignment;
  readonly start: PodStart;
  readonly startMs: number;
  /** The wrapper, which leads the process group. */
  readonly pid: number;
  readonly birth: string;
  readonly tag: string;
  readonly steps: readonly StepSummary[];
  readonly segmentBytes: number;
  readonly hookEnv: Environment;
  readonly cgroup?: string;
  readonly scratch?: Scratch;
}

type Stored = Omit<PodRecord, "assignment" | "start"> & { assignment: string; start: string };

const FILE = "pod.json";

export function writeRecord(dir: string, record: PodRecord): void {
  const stored: Stored = {
    ...record,
    assignment: Buffer.from(toBinary(AssignmentSchema, record.assignment)).toString("base64"),
    start: Buffer.from(toBinary(PodStartSchema, record.start)).toString("base64"),
  };
  writeFileSync(join(dir, FILE), JSON.stringify(stored));
}

export function readRecord(dir: string): PodRecord | undefined {
  const stored = readJson<Stored>(join(dir, FILE));
  if (!stored) return undefined;
  return {
    ...stored,
    assignment: fromBinary(AssignmentSchema, Buffer.from(stored.assignment, "base64")),
    start: fromBinary(PodStartSchema, Buffer.from(stored.start, "base64")),
  };
}
