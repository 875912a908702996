// Bulk is a measure of what a job costs to check, store and project: about 200 for a plain one.
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";

const JOB_BULK = 150;
const DEPENDENCY_BULK = 40;
const BYTES_PER_UNIT = 10;

/** The most that one decision takes on. Each is some tens of milliseconds. */
export const STEP_BULK = {
  /** A submit or retry of more is staged. */
  whole: 250_000,
  staging: 125_000,
  /** Low enough that the projector can work on one step while the next is decided. */
  admitting: 80_000,
};

function sizeOf(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return 1 + value.length / BYTES_PER_UNIT;
  let size = 1;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  else if (typeof value === "object")
    for (const name in value) if (name !== "$typeName") size += sizeOf(Reflect.get(value, name));
  return size;
}

export interface HasSpec {
  readonly spec?: JobSpec | undefined;
}

/** Where the step that begins with `jobs[start]` ends. It has at least that job. */
export function stepEnd(jobs: readonly HasSpec[], start: number, bulk: number): number {
  for (let [index, left] = [start, bulk]; index < jobs.length - 1; index++) {
    const spec = jobs[index]?.spec;
    left -= JOB_BULK + DEPENDENCY_BULK * (spec?.after.length ?? 0) + sizeOf(spec);
    if (left <= 0) return index + 1;
  }
  return jobs.length;
}

/** The start and end of each step. */
export function* stepsOf(jobs: readonly HasSpec[], bulk: number): Generator<[start: number, end: number]> {
  for (let [start, end] = [0, 0]; start < jobs.length; start = end) {
    end = stepEnd(jobs, start, bulk);
    yield [start, end];
  }
}
