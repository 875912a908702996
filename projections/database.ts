import { createHash } from "node:crypto";
import type { Database } from "better-sqlite3";
import { decodeEntry, kindOf, timeOf } from "../domain/entry.js";
import { MEANING } from "../domain/meaning.js";
import { decodingWithout } from "../domain/wire/decode.js";
import { ResourceGraphSchema } from "../gen/muster/v1/federation_pb.js";
import { PROJECTIONS } from "./all.js";
import type { Tags } from "./projection.js";
import { Sqlite } from "./sqlite.js";

const SCHEMA = `
  CREATE TABLE progress (schema TEXT NOT NULL, position INTEGER NOT NULL, offset INTEGER NOT NULL, hash TEXT NOT NULL);
  CREATE TABLE events (
    position INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, kind TEXT NOT NULL, actor TEXT NOT NULL,
    job INTEGER, job_set INTEGER, state INTEGER, was INTEGER, queue TEXT, retry_key TEXT, request_id TEXT,
    data BLOB NOT NULL
  );
  CREATE INDEX events_by_job ON events (job) WHERE job IS NOT NULL;
  CREATE INDEX events_by_set ON events (job_set) WHERE job_set IS NOT NULL;
  CREATE INDEX events_by_retry_key ON events (retry_key) WHERE retry_key IS NOT NULL;
  ${PROJECTIONS.map(({ schema }) => schema).join("\n")}`;

const SCHEMA_ID = createHash("sha256").update(`${MEANING.readModels}${SCHEMA}`).digest("hex");

/** No read model has a graph's vertices, of which one event can bring hundreds of thousands. */
const decodeLessVertices = decodingWithout(ResourceGraphSchema.field.vertices);

/** How far into the log the read models reach. */
export interface Progress {
  readonly position: number;
  readonly offset: number;
  readonly hash: string;
}

/** Encoded events with consecutive positions, the last of which is `end.position`. */
export interface Delivery {
  readonly events: readonly Uint8Array[];
  readonly end: Progress;
}

/** As after an upgrade, which is no fault. */
export class OtherVersion extends Error {}

/** Opens or creates the read models. Throws if they are damaged or were built by other rules. */
export function openDatabase(path: string): Database {
  const db = new Sqlite(path);
  try {
    // They are a cache: what a power cut takes is projected again.
    db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (db.prepare("SELECT 1 FROM sqlite_schema").get() === undefined) {
      db.exec(`BEGIN; ${SCHEMA} INSERT INTO progress VALUES ('${SCHEMA_ID}', 0, 0, ''); COMMIT`);
    }
    if (db.prepare("SELECT schema FROM progress").pluck().get() !== SCHEMA_ID) {
      throw new OtherVersion("another version of Muster built them");
    }
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

export function progressOf(db: Database): Progress {
  return db.prepare("SELECT position, offset, hash FROM progress").get() as Progress;
}

/** The function that it returns commits the rows and the progress together. */
export function createProjector(db: Database): (deliveries: readonly Delivery[]) => void {
  const projectors = PROJECTIONS.map((projection) => projection.prepare(db));
  const add = db.prepare("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
  const advance = db.prepare("UPDATE progress SET position = :position, offset = :offset, hash = :hash");

  function project(position: number, bytes: Uint8Array): void {
    const entry = decodeEntry(position, bytes, decodeLessVertices);
    const tags: Tags = { job: null, jobSet: null, state: null, was: null, queue: null };
    for (const projector of projectors) projector(entry, tags);
    const { event } = entry;
    const about = [tags.job, tags.jobSet, tags.state, tags.was, tags.queue];
    add.run(
      position,
      timeOf(event),
      kindOf(event),
      event.actor,
      about,
      [event.retryKey || null, event.requestId || null],
      tags.abridged ?? bytes,
    );
  }

  return db.transaction((deliveries: readonly Delivery[]) => {
    for (const { events, end } of deliveries) {
      for (const [index, bytes] of events.entries()) project(end.position - events.length + 1 + index, bytes);
    }
    const last = deliveries.at(-1);
    if (last) advance.run(last.end);
  });
}
