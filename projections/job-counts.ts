import { JobState } from "../gen/muster/v1/run_pb.js";
import type { Projection } from "./projection.js";

/** The states in which a job holds capacity. */
export const ACTIVE_STATES = [JobState.LEASED, JobState.RUNNING, JobState.STOPPING];

const CHECKPOINT_POSITIONS = 2_048;

const change = (states: readonly JobState[]): string =>
  `(state IN (${states.join()})) - (was IN (${states.join()}))`;

/** Each queue's unfinished jobs at position `:at`: the last checkpoint, and the changes since. */
export const COUNTS_AT = `
  WITH last AS MATERIALIZED (SELECT * FROM job_counts WHERE position <= :at ORDER BY position DESC LIMIT 1)
  SELECT queue, sum(q) AS queued, sum(a) AS active FROM (
    SELECT key AS queue, value ->> 0 AS q, value ->> 1 AS a FROM last, json_each(counts)
    UNION ALL
    SELECT queue, ${change([JobState.QUEUED])}, ${change(ACTIVE_STATES)} FROM events
    WHERE position > (SELECT position FROM last) AND position <= :at AND was != state
  ) GROUP BY queue HAVING queued + active > 0`;

/** A checkpoint now and then makes counting as quick for a million jobs as for ten, now or in the past. */
export const jobCountsProjection: Projection = {
  schema: `
    CREATE TABLE job_counts (position INTEGER PRIMARY KEY, counts TEXT NOT NULL);
    INSERT INTO job_counts VALUES (0, '{}');`,

  prepare(db) {
    const add = db.prepare(
      `INSERT INTO job_counts SELECT :at, json_group_object(queue, json_array(queued, active)) FROM (${COUNTS_AT})`,
    );
    let last = db.prepare<[], number>("SELECT max(position) FROM job_counts").pluck().get() ?? 0;
    return ({ position }) => {
      if (position <= last + CHECKPOINT_POSITIONS) return;
      last = position - 1;
      add.run({ at: last });
    };
  },
};
