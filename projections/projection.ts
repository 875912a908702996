import type { Database } from "better-sqlite3";
import type { Entry } from "../domain/entry.js";

/** What an event is about. The events table stores these beside it, so that it can be found. */
export interface Tags {
  /** A row of `jobs`. */
  job: number | null;
  /** A row of `job_sets`. */
  jobSet: number | null;
  /** The job's state after the event. */
  state: number | null;
  /** Its state before; 0 for a new job. Only the jobs projection sets these two. */
  was: number | null;
  queue: string | null;
  /** The event without a large payload, to be stored in its place. */
  abridged?: Uint8Array;
}

/** Builds some tables from events. It must accept every committed event, and depend on nothing else. */
export interface Projection {
  /** A change to this text rebuilds the read models. So does one to `MEANING.readModels`. */
  readonly schema: string;
  prepare(db: Database): (entry: Entry, tags: Tags) => void;
}
