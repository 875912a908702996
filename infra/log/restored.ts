// A log that may lack its latest events holds its cell until an admin lets it go on.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { SYSTEM } from "../../domain/access/caller.js";
import { decodeEntry, timeOf } from "../../domain/entry.js";
import type { CellEventSchema } from "../../gen/muster/v1/cell_pb.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { syncPath, writeDurably } from "../support/durable-file.js";
import { type Checkpoint, type Commit, type Log, START } from "./log.js";

const markIn = (dir: string): string => join(dir, "restored");

export function markRestored(dir: string): void {
  writeDurably(markIn(dir), 'A server that starts here holds its cell until "muster cell resume".\n');
}

/** Reads the whole log. */
export async function lastOf(log: Log): Promise<{ head: Checkpoint; timeMs: number }> {
  let last: Commit | undefined;
  for await (const commit of log.read(START)) last = commit;
  const [head, bytes] = [last?.end ?? START, last?.events.at(-1)];
  return { head, timeMs: bytes ? timeOf(decodeEntry(head.position, bytes).event) : 0 };
}

/** For a log that has no writer. */
export async function appendCellEvent(
  log: Log,
  { head, timeMs }: { head: Checkpoint; timeMs: number },
  kind: MessageInitShape<typeof CellEventSchema>["kind"],
): Promise<void> {
  const event = create(EventSchema, {
    time: timestampFromMs(timeMs),
    actor: SYSTEM.user,
    area: { case: "cell", value: { kind } },
  });
  const { won } = await log.append(head, [toBinary(EventSchema, event)]);
  if (!won) throw new Error("A server is writing to this log. Stop every server of the cell first");
}

/** Moves the directory's mark into the log, where every server of the cell sees it. */
export async function holdIfRestored(log: Log, dir: string): Promise<void> {
  if (!existsSync(markIn(dir))) return;
  const last = await lastOf(log);
  if (last.head.position > 0) await appendCellEvent(log, last, { case: "cellRestored", value: {} });
  rmSync(markIn(dir));
  syncPath(dir);
}
