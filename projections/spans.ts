import { JobState } from "../gen/muster/v1/run_pb.js";

/**
 * A row for each state that a job has left, so that the jobs in a state at some position are found
 * without a scan. A span ends within `reachOf(level)` of its anchor: at each level, only the anchors that
 * near to the position need be read.
 */
export const SPANS_SCHEMA = `
  CREATE TABLE spans (
    state INTEGER NOT NULL, level INTEGER NOT NULL, anchor INTEGER NOT NULL, from_position INTEGER NOT NULL,
    to_position INTEGER NOT NULL, job INTEGER NOT NULL, PRIMARY KEY (state, level, anchor, from_position)
  ) WITHOUT ROWID;`;

export const reachOf = (level: number): number => 64 * 4 ** level;

export function levelOf(length: number): number {
  let level = 0;
  while (reachOf(level) < length) level++;
  return level;
}

/** Any number of jobs may wait at once, so their spans are kept in the order in which they are listed. */
export const isAnchoredAtJob = (state: JobState): boolean => state === JobState.QUEUED;

/** The condition that a span in `:state` and `:level`, whose reach is `:reach`, covers position `:at`. */
export const COVERS = `spans.state = :state AND level = :level AND anchor >= :at - :reach AND anchor <= :at
  AND spans.from_position <= :at AND spans.to_position > :at`;

/** The levels that a log of this length can have, as parameters for `COVERS`. */
export function levelsWithin(length: number): { level: number; reach: number }[] {
  return Array.from({ length: levelOf(length) + 1 }, (_, level) => ({ level, reach: reachOf(level) }));
}
