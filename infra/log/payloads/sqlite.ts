import { chmodSync, existsSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Database } from "better-sqlite3";
import { Sqlite } from "../../../projections/sqlite.js";
import { LogUnavailable } from "../log.js";
import type { ChunkStore } from "./chunks.js";

function connect(path: string): Database {
  const isNew = !existsSync(path);
  const db = new Sqlite(path);
  if (isNew) chmodSync(path, 0o600);
  db.pragma("auto_vacuum = FULL");
  db.pragma("journal_mode = WAL");
  db.pragma("synchronous = FULL");
  db.pragma("fullfsync = ON");
  db.pragma("secure_delete = ON");
  db.exec("CREATE TABLE IF NOT EXISTS chunks (key TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT");
  return db;
}

/** A file of its own, so that the log's file never holds a secret and can be handed to an auditor. */
export function openSqliteChunks(path: string): ChunkStore {
  let db: Database | undefined;
  let closed = false;

  async function use<T>(work: (db: Database) => T, creates = false): Promise<T | undefined> {
    // Lets calls be answered between the chunks of a payload.
    await setImmediate();
    if (closed) throw new LogUnavailable("The payload store is closed");
    if (!db && !creates && !existsSync(path)) return undefined;
    try {
      db ??= connect(path);
      return work(db);
    } catch (cause) {
      if (!(cause instanceof Sqlite.SqliteError)) throw cause;
      throw new LogUnavailable(`The payloads in ${path} cannot be used: ${cause.message}`, { cause });
    }
  }

  return {
    async put(key, bytes) {
      await use((db) => db.prepare("INSERT OR REPLACE INTO chunks VALUES (?, ?)").run(key, bytes), true);
    },
    get: (key) =>
      use((db) => db.prepare<[string], Buffer>("SELECT bytes FROM chunks WHERE key = ?").pluck().get(key)),
    async list(prefix = "") {
      const sql = "SELECT key, length(bytes) FROM chunks WHERE key BETWEEN ? AND ? ORDER BY key";
      return new Map(
        await use((db) =>
          db.prepare<string[], [string, number]>(sql).raw().all(prefix, `${prefix}\u{10ffff}`),
        ),
      );
    },
    async delete(key) {
      await use((db) => db.prepare("DELETE FROM chunks WHERE key = ?").run(key));
    },
    async scrub() {
      await use((db) => db.pragma("wal_checkpoint(TRUNCATE)"));
    },
    async close() {
      closed = true;
      db?.close();
    },
  };
}
