import { join } from "node:path";
import { fromJson, type JsonValue, toJson } from "@bufbuild/protobuf";
import { type Assignment, AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { type PodExit, PodExitSchema, type PodStart, PodStartSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Stop } from "../executor.js";
import { readJson, replaceJson } from "../files.js";
import type { Exposed } from "./exposure.js";

/** All that a later agent needs to go on with a pod. It is there before the pod is, and until the exit is forgotten. */
export interface RunRecord {
  readonly assignment: Assignment;
  readonly assignedMs: number;
  readonly segmentBytes: number;
  created?: boolean;
  exposed?: Exposed;
  start?: PodStart;
  stop?: Stop;
  /** No other run can follow the stop, so a pod on a silent node need not be waited for. */
  cancelled?: boolean;
  exit?: PodExit;
}

type Messages = "assignment" | "start" | "exit";
type Stored = Omit<RunRecord, Messages> & { assignment: JsonValue; start?: JsonValue; exit?: JsonValue };

const FILE = "run.json";
const LENIENT = { ignoreUnknownFields: true };

export function writeRun(dir: string, record: RunRecord): void {
  const { assignment, start, exit } = record;
  replaceJson(join(dir, FILE), {
    ...record,
    assignment: toJson(AssignmentSchema, assignment),
    start: start && toJson(PodStartSchema, start),
    exit: exit && toJson(PodExitSchema, exit),
  } satisfies Stored);
}

export function readRun(dir: string): RunRecord | undefined {
  const stored = readJson<Stored>(join(dir, FILE));
  if (!stored) return undefined;
  return {
    ...stored,
    assignment: fromJson(AssignmentSchema, stored.assignment, LENIENT),
    start: stored.start ? fromJson(PodStartSchema, stored.start, LENIENT) : undefined,
    exit: stored.exit ? fromJson(PodExitSchema, stored.exit, LENIENT) : undefined,
  };
}
