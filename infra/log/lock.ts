import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Database } from "better-sqlite3";
import { Sqlite } from "../../projections/sqlite.js";

/** Long enough for the kernel to finish with a holder that was just killed. */
const WAIT_MS = 500;

export class DirectoryInUse extends Error {
  override name = "DirectoryInUse";
}

export interface DirectoryLock {
  release(): void;
}

// A connection that is garbage collected closes, and would let go of its lock.
const held = new Set<Database>();

/**
 * Creates the directory if need be, and holds it until `release` or the end of the process, however it ends.
 * Node has no file locks, so this borrows SQLite's, which child processes do not inherit.
 */
export function lockDirectory(dir: string, advice = "Stop that one, or choose another --dir"): DirectoryLock {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  // Another user may have made it first, as in /tmp, and could replace the tokens and programs in it.
  const [self = 0, { uid }] = [process.getuid?.(), statSync(dir)];
  if (self !== 0 && uid !== 0 && uid !== self)
    throw new Error(`${dir} belongs to another user. Choose another --dir`);
  const ownerFile = join(dir, "lock.owner");
  const db = new Sqlite(join(dir, "lock"), { timeout: WAIT_MS });
  try {
    db.pragma("journal_mode = MEMORY");
    db.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    db.close();
    if (!(error instanceof Sqlite.SqliteError && error.code === "SQLITE_BUSY")) throw error;
    const owner = attempt(() => ` (${readFileSync(ownerFile, "utf8").trim()})`) ?? "";
    throw new DirectoryInUse(`${dir} is in use by another Muster process${owner}. ${advice}`);
  }
  held.add(db);
  attempt(() => writeFileSync(ownerFile, `pid ${process.pid} on ${hostname()}\n`));
  return {
    release() {
      held.delete(db);
      db.close();
    },
  };
}

/** The owner's name only improves a message, so a full disk must not make it an error. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
