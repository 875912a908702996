import { rmSync } from "node:fs";
import { type Commit, type Log, START } from "../log/log.js";
import { createLogger } from "../support/logger.js";
import { openReadModels, type ReadModels, viewsDirectory } from "./read-models.js";
import { snapshotPath } from "./snapshots/file.js";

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

/** Builds the directory's read models afresh, and drops its snapshot. No server may be using the directory. */
export async function rebuildViews({
  log,
  dir,
}: {
  log: Log;
  dir: string;
}): Promise<{ events: number; position: number }> {
  dropCaches(dir);
  const models = await openReadModels(log, dir, createLogger({ level: "silent" }));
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
    return await Promise.race([models.failed.then((error) => Promise.reject(error)), replay()]);
  } finally {
    await models.close();
  }
}
