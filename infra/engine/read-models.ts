import { mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Database } from "better-sqlite3";
import { Refusal } from "../../domain/refusal.js";
import { createProjector, OtherVersion, openDatabase, progressOf } from "../../projections/database.js";
import { Views } from "../../projections/views.js";
import { type Checkpoint, type Commit, type Log, LogDamaged } from "../log/log.js";
import type { Logger } from "../support/logger.js";
import { pack } from "./packing.js";
import type { Report } from "./projector-worker.js";
import { Watermark } from "./watermark.js";

/** The read models and the projector that writes them. */
export interface ReadModels {
  readonly views: Views;
  /** The last position that queries can see. */
  readonly projected: Watermark;
  /** The end of the last commit that it was given. */
  readonly fed: Checkpoint;
  /** Resolves if the projector cannot go on. */
  readonly failed: Promise<Error>;
  feed(commit: Commit): void;
  close(): Promise<void>;
}

export const viewsDirectory = (dir: string): string => join(dir, "views");

const closed = (): Refusal => new Refusal("unavailable", "the server is stopping");

/** They have been deleted, and the next start builds them again. */
export class ReadModelsDamaged extends Error {
  override name = "ReadModelsDamaged";
}

/** Larger ones are not checked at the start, which would take too long, but as they are used. */
const CHECKED_BYTES = 64 * 2 ** 20;

const isDamage = (error: unknown): error is Error =>
  error instanceof Error && "code" in error && /^SQLITE_(CORRUPT|NOTADB)/.test(String(error.code));

export const isDiskFault = (error: unknown): error is Error =>
  error instanceof Error &&
  (("code" in error && /^(SQLITE_(FULL|IOERR|CANTOPEN)|ENOSPC|EDQUOT)/.test(String(error.code))) ||
    isDiskFault(error.cause));

class WatchedViews extends Views {
  constructor(
    db: Database,
    private readonly onDamage: (error: Error) => void,
  ) {
    super(db);
  }

  override all<Row>(sql: string, ...parameters: unknown[]): Row[] {
    return this.#watched(() => super.all(sql, ...parameters));
  }

  override get<Row>(sql: string, ...parameters: unknown[]): Row | undefined {
    return this.#watched(() => super.get(sql, ...parameters));
  }

  override snapshot<Result>(read: (views: Views) => Result): Result {
    return this.#watched(() => super.snapshot(read));
  }

  #watched<Result>(read: () => Result): Result {
    try {
      return read();
    } catch (error) {
      if (!isDamage(error)) throw error;
      this.onDamage(error);
      throw new Refusal(
        "unavailable",
        "the server's read models are damaged, and will be rebuilt; try again",
      );
    }
  }
}

/** Read models and snapshots hold only what is durable, so a log that lacks their last batch has lost data. */
export async function requireInLog(log: Log, progress: Checkpoint): Promise<void> {
  try {
    for await (const _ of log.read(progress)) return;
  } catch (error) {
    if (!(error instanceof LogDamaged)) throw error;
    const remedy = 'If the log was restored from a backup, run "muster replay" to accept it as it is';
    throw new LogDamaged(`${error.message}. ${remedy}`, { cause: error });
  }
}

function openOrReset(dir: string, logger: Logger): Database {
  const open = (): Database => {
    mkdirSync(viewsDirectory(dir), { recursive: true, mode: 0o700 });
    return openDatabase(join(viewsDirectory(dir), "views.db"));
  };
  let db: Database | undefined;
  try {
    db = open();
    const verdict =
      statSync(db.name).size > CHECKED_BYTES ? "ok" : db.pragma("quick_check(1)", { simple: true });
    if (verdict !== "ok") throw new Error(`they are damaged: ${verdict}`);
    return db;
  } catch (error) {
    db?.close();
    // Nothing is wrong with them, and building them again may take an hour.
    if (isDiskFault(error)) throw error;
    logger[error instanceof OtherVersion ? "info" : "warn"](
      { cause: (error as Error).message },
      "rebuilding the read models",
    );
    rmSync(viewsDirectory(dir), { recursive: true, force: true });
    return open();
  }
}

/** Read models in `dir`, projected by a worker thread. */
export async function openReadModels(log: Log, dir: string, logger: Logger): Promise<ReadModels> {
  const db = openOrReset(dir, logger);
  db.pragma("query_only = true");
  let fed: Checkpoint = progressOf(db);
  await requireInLog(log, fed).catch((error: unknown) => {
    db.close();
    throw error;
  });
  const projected = new Watermark(fed.position);
  const worker = new Worker(new URL("./projector-worker.js", import.meta.url), { workerData: db.name });
  const exited = new Promise((resolve) => worker.once("exit", resolve));
  let [closing, damaged] = [false, false];
  let fail = (_: Error): void => {};
  const failed = new Promise<Error>((resolve) => {
    fail = (error) => {
      damaged ||= isDamage(error);
      const message = `The read models in ${viewsDirectory(dir)} were damaged (${error.message}), and are built again at the next start`;
      resolve(isDamage(error) ? new ReadModelsDamaged(message, { cause: error }) : error);
      projected.fail(closed());
    };
  });
  worker.once("error", fail).on("message", (report: Report) => {
    if (typeof report === "number") projected.raise(report);
    else if (closing) void worker.terminate();
    else if (!projected.isStalled) {
      logger.error({ cause: report.stalled }, "cannot write the read models");
      projected.stall(
        new Refusal("unavailable", `the server cannot write its read models (${report.stalled})`),
      );
    }
  });
  return {
    views: new WatchedViews(db, fail),
    projected,
    failed,
    get fed() {
      return fed;
    },
    feed(commit) {
      fed = commit.end;
      const packed = pack(commit);
      worker.postMessage(packed, [packed.bytes.buffer]);
    },
    async close() {
      closing = true;
      worker.postMessage("close");
      await exited;
      projected.fail(closed());
      db.close();
      if (damaged) rmSync(viewsDirectory(dir), { recursive: true, force: true });
    },
  };
}

/** Read models in memory, projected in this thread as soon as they are fed. */
export function createMemoryReadModels(): ReadModels {
  const db = openDatabase(":memory:");
  const project = createProjector(db);
  const projected = new Watermark(0);
  return {
    views: new Views(db),
    projected,
    failed: new Promise(() => {}),
    get fed() {
      return progressOf(db);
    },
    feed(commit) {
      project([commit]);
      projected.raise(commit.end.position);
    },
    async close() {
      projected.fail(closed());
      db.close();
    },
  };
}
