import { refuse } from "../support/options/parsers.js";

/** An array is submitted whole, and one request holds at most this many jobs. */
const MAX_MEMBERS = 10_000;
const RANGE = /^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$/;
const FORM = "write indexes and an optional limit, such as 0-199%20, 1,4,7 or 0-90:10";

export interface ArraySpec {
  readonly indexes: readonly number[];
  /** 0 is no limit. */
  readonly maxRunning: number;
}

/** Slurm's form: ranges with optional steps, joined by commas, and `%N` for the most that run at once. */
export function parseArray(text: string): ArraySpec {
  const [, ranges = "", limit] = /^([^%]+)(?:%(\d{1,9}))?$/.exec(text) ?? refuse(FORM);
  if (limit !== undefined && Number(limit) === 0) refuse("the limit after % must be at least 1");
  const indexes = new Set<number>();
  for (const range of ranges.split(",")) {
    const [, first, last = first, step = "1"] = RANGE.exec(range.trim()) ?? refuse(FORM);
    if (Number(last) < Number(first) || Number(step) === 0) refuse(`${range} does not count upwards`);
    for (let index = Number(first); index <= Number(last); index += Number(step)) {
      if (indexes.has(index)) refuse(`index ${index} is given twice`);
      if (indexes.add(index).size > MAX_MEMBERS) refuse(`an array has at most ${MAX_MEMBERS} jobs`);
    }
  }
  return { indexes: [...indexes], maxRunning: Number(limit ?? 0) };
}
