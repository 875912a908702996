import { rmSync } from "node:fs";
import { decodeEntry, type Entry } from "../../domain/entry.js";
import { type Checkpoint, type Commit, type Log, START } from "../log/log.js";
import { createLogger } from "../logger.js";
import { openReadModels, type ReadModels, viewsDirectory } from "./read-models.js";

/** How far the projector may fall behind before the log waits for it. */
export const MAX_PROJECTION_LAG = 20_000;

export function entriesOf({ events, end }: Commit): Entry[] {
  return events.map((bytes, index) => decodeEntry(end.position - events.length + 1 + index, bytes));
}

/** Reads to the log's end, and gives the projector what it lacks. Returns that end. */
export async function replay(
  log: Log,
  from: Checkpoint,
  models: ReadModels,
  visit: (commit: Commit) => void,
): Promise<Checkpoint> {
  let head = from;
  for await (const commit of log.read(from)) {
    visit(commit);
    head = commit.end;
    if (head.position <= models.fed.position) continue;
    models.feed(commit);
    await models.projected.reach(head.position - MAX_PROJECTION_LAG);
  }
  await models.projected.reach(head.position);
  return head;
}

/** Builds the directory's read models afresh. No server may be using the directory. */
export async function rebuildViews({
  log,
  dir,
}: {
  log: Log;
  dir: string;
}): Promise<{ events: number; position: number }> {
  rmSync(viewsDirectory(dir), { recursive: true, force: true });
  const models = await openReadModels(log, dir, createLogger({ level: "silent" }));
  let events = 0;
  try {
    const replayed = replay(log, START, models, (commit) => {
      events += commit.events.length;
    });
    const end = await Promise.race([models.failed.then((error) => Promise.reject(error)), replayed]);
    return { events, position: end.position };
  } finally {
    await models.close();
  }
}
