import { rmSync } from "node:fs";
import { ClockWasRepaired, forgetRepairs, noteRepair, repaired } from "../log/clock-repairs.js";
import { type Commit, type Log, LogDamaged, START } from "../log/log.js";
import { markRestored } from "../log/restored.js";
import { ignore } from "../support/async.js";
import { createLogger } from "../support/logger.js";
import { type OnProgress, withProgress } from "./progress.js";
import { openReadModels, type ReadModels, requireInLog, viewsDirectory } from "./read-models.js";
import { readSnapshot, snapshotPath } from "./snapshots/file.js";

/** How far the projector may fall behind before the log waits for it. */
export const MAX_PROJECTION_LAG = 20_000;

/** Gives the projector the commit if it lacks it, and waits while the projector is far behind. */
export async function feedInStep(models: ReadModels, commit: Commit): Promise<void> {
  if (commit.end.position <= models.fed.position) return;
  models.feed(commit);
  await models.projected.reach(commit.end.position - MAX_PROJECTION_LAG);
}

export function dropCaches(dir: string): void {
  for (const path of [viewsDirectory(dir), snapshotPath(dir)]) rmSync(path, { recursive: true, force: true });
}

/** Calls `work` with the log's times repaired: again, without the caches, at each repair that is new to `dir`. */
export async function withRepairs<Result>(
  log: Log,
  dir: string,
  work: (log: Log) => Promise<Result>,
): Promise<Result> {
  try {
    return await work(repaired(log, dir));
  } catch (error) {
    if (!(error instanceof ClockWasRepaired)) throw error;
    dropCaches(dir);
    noteRepair(dir, error.repair);
    return withRepairs(log, dir, work);
  }
}

const quiet = createLogger({ level: "silent" });

/** Whether the directory's caches have seen events that the log no longer has. */
async function hasLostEvents(log: Log, dir: string): Promise<boolean> {
  try {
    await requireInLog(log, (await readSnapshot(dir, ignore))?.head ?? START);
    await (await openReadModels(log, dir, quiet)).close();
    return false;
  } catch (error) {
    if (error instanceof LogDamaged) return true;
    throw error;
  }
}

async function project(
  log: Log,
  dir: string,
  onProgress: OnProgress,
): Promise<{ events: number; position: number }> {
  const models = await openReadModels(log, dir, quiet);
  async function replay(): Promise<{ events: number; position: number }> {
    let events = 0;
    for await (const commit of log.read(START)) {
      events += commit.events.length;
      await feedInStep(models, commit);
    }
    await models.projected.reach(models.fed.position);
    return { events, position: models.fed.position };
  }
  try {
    return await withProgress(
      log,
      () => models.projected.value,
      onProgress,
      () => Promise.race([models.failed.then((error) => Promise.reject(error)), replay()]),
    );
  } finally {
    await models.close();
  }
}

/**
 * Builds the directory's read models afresh, and drops its snapshot. No server may be using the directory.
 * This accepts a log that has lost its end, as a restore.
 */
export async function rebuildViews({
  log,
  dir,
  onProgress = ignore,
}: {
  log: Log;
  dir: string;
  onProgress?: OnProgress;
}): Promise<{ events: number; position: number; isRestored: boolean }> {
  const isRestored = await hasLostEvents(log, dir);
  if (isRestored) markRestored(dir);
  dropCaches(dir);
  forgetRepairs(dir);
  return { ...(await withRepairs(log, dir, (read) => project(read, dir, onProgress))), isRestored };
}
