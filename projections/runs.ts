import type { Projection } from "./projection.js";

/** The job of each run, as a row of `jobs`. */
export const runsProjection: Projection = {
  schema: `
    CREATE TABLE runs (id TEXT PRIMARY KEY, job INTEGER NOT NULL) WITHOUT ROWID;`,

  prepare(db) {
    const add = db.prepare("INSERT OR IGNORE INTO runs VALUES (?, ?)");
    return ({ event: { area } }, { job }) => {
      if (job === null || area.case !== "jobs" || area.value.kind.case !== "runLeased") return;
      add.run(area.value.kind.value.runId, job);
    };
  },
};
