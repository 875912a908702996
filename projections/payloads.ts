import { timeOf } from "../domain/entry.js";
import { payloadsOf } from "../domain/jobs/payloads.js";
import type { Projection } from "./projection.js";

/** Which unfinished jobs need each payload, and when the last one that needed it ended. */
export const payloadsProjection: Projection = {
  schema: `
    CREATE TABLE payload_needs (job INTEGER NOT NULL, key TEXT NOT NULL, PRIMARY KEY (job, key)) WITHOUT ROWID;
    CREATE INDEX payload_needs_by_key ON payload_needs (key);
    CREATE TABLE payload_ends (key TEXT PRIMARY KEY, end_ms INTEGER NOT NULL) WITHOUT ROWID;`,

  prepare(db) {
    const need = db.prepare("INSERT OR IGNORE INTO payload_needs VALUES (?, ?)");
    const release = db
      .prepare<[number], string>("DELETE FROM payload_needs WHERE job = ? RETURNING key")
      .pluck();
    const needsAny = db.prepare("SELECT 1 FROM payload_needs WHERE job = ?");
    const end = db.prepare("INSERT OR REPLACE INTO payload_ends VALUES (?, ?)");
    return ({ event }, { job }) => {
      if (event.area.case !== "jobs" || job === null) return;
      const { kind } = event.area.value;
      if (kind.case === "jobSubmitted") for (const { key } of payloadsOf(kind.value)) need.run(job, key);
      if (kind.case === "jobEnded" && needsAny.get(job))
        for (const key of release.all(job)) end.run(key, timeOf(event));
    };
  },
};
