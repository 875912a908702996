import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Database } from "better-sqlite3";
import { Refusal } from "../../domain/refusal.js";
import { createProjector, openDatabase, progressOf } from "../../projections/database.js";
import { Views } from "../../projections/views.js";
import type { Checkpoint, Commit, Log } from "../log/log.js";
import type { Logger } from "../logger.js";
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

/** Whether the log holds the batch that the read models end with. */
async function belongsTo(log: Log, db: Database): Promise<boolean> {
  const progress = progressOf(db);
  try {
    // The next batch names the hash of the one before it.
    for await (const _ of log.read(progress)) return true;
    return await log.endsAt(progress);
  } catch {
    return false;
  }
}

async function openOrReset(log: Log, dir: string, logger: Logger): Promise<Database> {
  const open = (): Database => {
    mkdirSync(viewsDirectory(dir), { recursive: true, mode: 0o700 });
    return openDatabase(join(viewsDirectory(dir), "views.db"));
  };
  try {
    const db = open();
    if (await belongsTo(log, db)) return db;
    db.close();
    throw new Error("they do not match the log");
  } catch (error) {
    logger.warn({ cause: String(error) }, "rebuilding the read models");
    rmSync(viewsDirectory(dir), { recursive: true, force: true });
    return open();
  }
}

/** Read models in `dir`, projected by a worker thread. */
export async function openReadModels(log: Log, dir: string, logger: Logger): Promise<ReadModels> {
  const db = await openOrReset(log, dir, logger);
  db.pragma("query_only = true");
  let fed: Checkpoint = progressOf(db);
  const projected = new Watermark(fed.position);
  const worker = new Worker(new URL("./projector-worker.js", import.meta.url), { workerData: db.name });
  worker.on("message", (position: number) => projected.raise(position));
  const exited = new Promise((resolve) => worker.once("exit", resolve));
  const failed = new Promise<Error>((resolve) => worker.once("error", resolve));
  void failed.then(() => projected.fail(closed()));
  return {
    views: new Views(db),
    projected,
    failed,
    get fed() {
      return fed;
    },
    feed(commit) {
      fed = commit.end;
      worker.postMessage(commit);
    },
    async close() {
      worker.postMessage("close");
      await exited;
      projected.fail(closed());
      db.close();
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
