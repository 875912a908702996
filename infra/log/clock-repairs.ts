// The log is never rewritten, so a repair of its times is an event, which changes how earlier ones are read.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { toBinary } from "@bufbuild/protobuf";
import { durationFromMs, durationMs, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { tokenAfter } from "../../domain/access/state.js";
import { decodeEntry, timeOf } from "../../domain/entry.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { writeDurably } from "../support/durable-file.js";
import { type Checkpoint, type Commit, type Log, START } from "./log.js";
import { appendCellEvent, lastOf } from "./restored.js";

export interface ClockRepair {
  /** The first position that it changes, and that of its own event, which follows the last. */
  readonly from: number;
  readonly position: number;
  readonly leadMs: number;
  readonly earliestMs: number;
}

/** What was built from the events before the repair has their wrong times. */
export class ClockWasRepaired extends Error {
  override name = "ClockWasRepaired";

  constructor(readonly repair: ClockRepair) {
    super(`The log's times were repaired at position ${repair.position}. Start the server, which rebuilds`);
  }
}

const fileIn = (dir: string): string => join(dir, "clock-repairs.json");

/** A cache of the log's repairs, since a reader needs each before it reaches it. */
function knownRepairs(dir: string): ClockRepair[] {
  return existsSync(fileIn(dir)) ? JSON.parse(readFileSync(fileIn(dir), "utf8")) : [];
}

/** The directory's read models and snapshot must have been dropped. */
export function noteRepair(dir: string, repair: ClockRepair): void {
  const earlier = knownRepairs(dir).filter(({ position }) => position < repair.position);
  writeDurably(fileIn(dir), JSON.stringify([...earlier, repair]));
}

/** A log that was restored may not have them. */
export function forgetRepairs(dir: string): void {
  rmSync(fileIn(dir), { force: true });
}

function retime(bytes: Uint8Array, position: number, { from, leadMs, earliestMs, ...own }: ClockRepair) {
  if (position < from || position >= own.position) return bytes;
  const { event } = decodeEntry(position, bytes);
  const token = event.area.case === "access" ? tokenAfter(event.area.value) : undefined;
  for (const time of [event.time, token?.createTime, token?.expireTime, token?.revokeTime]) {
    if (time && timestampMs(time) > earliestMs)
      Object.assign(time, timestampFromMs(Math.max(earliestMs, timestampMs(time) - leadMs)));
  }
  return toBinary(EventSchema, event);
}

function repairIn({ events: [bytes, second], end: { position } }: Commit): ClockRepair | undefined {
  const area = bytes && !second ? decodeEntry(position, bytes).event.area : undefined;
  if (area?.case !== "cell" || area.value.kind.case !== "clockRepaired") return undefined;
  const { fromPosition, lead, earliestTime } = area.value.kind.value;
  const [leadMs, earliestMs] = [lead ? durationMs(lead) : 0, earliestTime ? timestampMs(earliestTime) : 0];
  return { from: Number(fromPosition), position, leadMs, earliestMs };
}

/** The log with the repairs that the directory knows. At any other, a read throws `ClockWasRepaired`. */
export function repaired(log: Log, dir: string): Log {
  const repairs = knownRepairs(dir);
  async function* read(after: Checkpoint): AsyncGenerator<Commit> {
    for await (const commit of log.read(after)) {
      const met = repairIn(commit);
      if (met && !repairs.some(({ position }) => position === met.position)) throw new ClockWasRepaired(met);
      let { events } = commit;
      const first = commit.end.position - events.length + 1;
      for (const repair of repairs) {
        if (commit.end.position >= repair.from && first < repair.position)
          events = events.map((bytes, index) => retime(bytes, first + index, repair));
      }
      yield { events, end: commit.end };
    }
  }
  return {
    read,
    batches: () => log.batches(),
    append: (head, events) => log.append(head, events),
    endsAt: (head) => log.endsAt(head),
    extent: () => log.extent(),
    wait: (head) => log.wait(head),
    close: () => log.close(),
  };
}

export interface RepairPlan extends ClockRepair {
  apply(): Promise<void>;
}

/**
 * Moves the log's end to `nowMs`, and with it all since the last jump of at least that size. If there was no such
 * jump, all that lies in the future moves. Undefined if the log leads by no more than `toleranceMs`.
 */
export async function planRepair(
  log: Log,
  nowMs: number,
  toleranceMs: number,
): Promise<RepairPlan | undefined> {
  const { head, timeMs } = await lastOf(log);
  const leadMs = timeMs - nowMs;
  if (leadMs <= toleranceMs) return undefined;
  let start: Pick<ClockRepair, "from" | "earliestMs"> | undefined;
  let beforeMs = 0;
  for await (const { events, end } of log.read(START)) {
    for (const [index, bytes] of events.entries()) {
      const from = end.position - events.length + 1 + index;
      const atMs = timeOf(decodeEntry(from, bytes).event);
      const isJump = beforeMs > 0 && atMs - beforeMs >= leadMs;
      if (isJump || (!start && atMs > nowMs)) start = { from, earliestMs: beforeMs };
      beforeMs = atMs;
    }
  }
  if (!start) return undefined;
  const value = {
    fromPosition: BigInt(start.from),
    lead: durationFromMs(leadMs),
    earliestTime: timestampFromMs(start.earliestMs),
  };
  const apply = (): Promise<void> =>
    appendCellEvent(log, { head, timeMs: nowMs }, { case: "clockRepaired", value });
  return { ...start, position: head.position + 1, leadMs, apply };
}
