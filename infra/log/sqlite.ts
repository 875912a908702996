import { chmodSync, existsSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Database, Statement } from "better-sqlite3";
import { Sqlite } from "../../projections/sqlite.js";
import { LogDamaged, LogUnavailable } from "./log.js";
import { FETCH_BYTES, type RecordStore, type StoredRecord } from "./store.js";

const FETCH_RECORDS = 1_000;
const LARGE_RECORD_BYTES = 500_000;
const END = "SELECT coalesce(max(offset) + 1, 0) FROM records";

/** The embedded back end. It commits on the calling thread: a worker adds latency and no throughput. */
export function openSqliteStore(path: string, { readOnly = false } = {}): RecordStore {
  function guarded<T>(where: string, work: () => T): T {
    try {
      return work();
    } catch (cause) {
      if (!(cause instanceof Sqlite.SqliteError)) throw cause;
      const Failure = /^SQLITE_(CORRUPT|NOTADB|ERROR)/.test(cause.code) ? LogDamaged : LogUnavailable;
      throw new Failure(`The log in ${path} cannot be ${where}: ${cause.message}`, { cause });
    }
  }

  const { db, insert, end, select } = guarded("opened", () => prepare(path, readOnly));
  return {
    name: path,
    async send(bytes) {
      // Lets calls be answered between the chunks of a payload.
      if (bytes.length > LARGE_RECORD_BYTES) await setImmediate();
      return guarded("written", () => Number(insert.run(bytes).lastInsertRowid));
    },
    async sendAll(records) {
      const insertAll = db.transaction(() => {
        for (const bytes of records) insert.run(bytes);
      });
      guarded("written", insertAll);
    },
    end: async () => guarded("read at its end", () => end.get() ?? 0),
    async fetch(offset) {
      await setImmediate();
      const page: StoredRecord[] = [];
      let size = 0;
      try {
        guarded(`read at offset ${offset}`, () => {
          for (const record of select.iterate(offset)) {
            page.push(record);
            size += record.bytes.length;
            if (size >= FETCH_BYTES) break;
          }
        });
      } catch (error) {
        // The next fetch then fails at the damaged record itself.
        if (page.length === 0) throw error;
      }
      return page;
    },
    close: async () => void db.close(),
  };
}

interface Statements {
  readonly db: Database;
  readonly insert: Statement<[Uint8Array]>;
  readonly end: Statement<[], number>;
  readonly select: Statement<[number], StoredRecord>;
}

function prepare(path: string, readonly: boolean): Statements {
  const isNew = !existsSync(path);
  const db = new Sqlite(path, { readonly });
  try {
    // The directory may be open to others. SQLite gives its side files the same mode.
    if (isNew && !db.memory) chmodSync(path, 0o600);
    if (!readonly) {
      db.pragma("journal_mode = WAL");
      // A WAL database opens with NORMAL, which can lose the last commits in a power cut.
      db.pragma("synchronous = FULL");
      db.pragma("fullfsync = ON");
      db.exec("CREATE TABLE IF NOT EXISTS records (offset INTEGER PRIMARY KEY, bytes BLOB NOT NULL) STRICT");
    }
    return {
      db,
      insert: db.prepare(`INSERT INTO records VALUES ((${END}), ?)`),
      end: db.prepare<[], number>(END).pluck(),
      select: db.prepare(`SELECT * FROM records WHERE offset >= ? ORDER BY offset LIMIT ${FETCH_RECORDS}`),
    };
  } catch (error) {
    db.close();
    throw error;
  }
}
