import { decodeEntry, type Entry } from "../../domain/entry.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { Views } from "../views.js";
import { type EventFilter, eventConditions } from "./event-filter.js";
import { NOW } from "./now.js";
import { ROUTINE_KINDS } from "./routine-kinds.js";

export type { EventFilter };

export const PAGE_EVENTS = 500;
const PAGE_BYTES = 256 * 1024;
/** So that a filter that matches little, or a flood that folds, does not hold up other calls. */
const PAGE_POSITIONS = 20_000;
const PAGE_FOLDED_EVENTS = 5_000;

interface Row {
  readonly position: number;
  readonly kind: string;
  readonly data: Uint8Array;
  readonly job: number | null;
  readonly queue: string | null;
}

export interface TaggedEntry extends Entry, Pick<Row, "job" | "queue"> {
  /** Set if it is the newest of a run of routine events and stands for them all: how many of each kind. */
  readonly folded?: Record<string, number> | undefined;
}

export interface EventPage {
  readonly entries: TaggedEntry[];
  /** Every selected event as far as here, in the order of reading, is in this page or an earlier one. */
  readonly position: number;
}

interface Reading {
  readonly order: "ASC" | "DESC";
  /** The first and last positions to read, in that order. */
  readonly from: number;
  readonly to: number;
  readonly size: number;
}

function readPage(views: Views, filter: EventFilter, { order, from, to, size }: Reading): EventPage {
  const { sql, parameters, indexed } = eventConditions(filter);
  const reach = indexed ? NOW : PAGE_POSITIONS;
  const last = order === "ASC" ? Math.min(to, from + reach) : Math.max(to, from - reach);
  const [low, high] = order === "ASC" ? [from, last] : [last, from];
  const limit = filter.fold ? PAGE_FOLDED_EVENTS : size;
  const rows = views.iterate<Row>(
    `SELECT position, kind, data, job, queue FROM events ${sql}
     AND position BETWEEN :low AND :high ORDER BY position ${order} LIMIT :limit`,
    { ...parameters, low, high, limit },
  );
  const kept: { row: Row; folded?: Record<string, number> }[] = [];
  let [position, count, bytes] = [last, 0, 0];
  for (const row of rows) {
    const run = kept.at(-1);
    const routine = filter.fold && ROUTINE_KINDS.has(row.kind);
    if (routine && run?.folded) {
      run.folded[row.kind] = (run.folded[row.kind] ?? 0) + 1;
      if (order === "ASC") run.row = row;
    } else {
      kept.push(routine ? { row, folded: { [row.kind]: 1 } } : { row });
      bytes += row.data.length;
    }
    if (++count < limit && kept.length < size && bytes < PAGE_BYTES) continue;
    position = row.position;
    break;
  }
  const entries = kept.map(({ row: { position, data, job, queue }, folded }) => ({
    job,
    queue,
    folded,
    ...decodeEntry(position, data),
  }));
  return { entries, position };
}

/** The first of the selected events that are after `after` and not after `until`, which has been projected. */
export function readEvents(views: Views, filter: EventFilter, after: number, until: number): EventPage {
  if (until <= after) return { entries: [], position: after };
  return readPage(views, filter, { order: "ASC", from: after + 1, to: until, size: PAGE_EVENTS });
}

/** The last of the selected events from position `newest` down to `oldest`, newest first. */
export function readEventsBack(
  views: Views,
  filter: EventFilter,
  { newest, oldest, size }: { newest: number; oldest: number; size: number },
): EventPage {
  return readPage(views, filter, { order: "DESC", from: newest, to: oldest, size });
}

export function eventsOfJob(views: Views, job: number, at = NOW): Event[] {
  return views
    .all<Row>("SELECT position, data FROM events WHERE job = ? AND position <= ? ORDER BY position", job, at)
    .map(({ position, data }) => decodeEntry(position, data).event);
}

export function eventAt(views: Views, position: number): Event | undefined {
  const row = views.get<Row>("SELECT data FROM events WHERE position = ?", position);
  return row && decodeEntry(position, row.data).event;
}

export function eventWithRetryKey(views: Views, retryKey: string): Event | undefined {
  const row = views.get<Row>("SELECT position, data FROM events WHERE retry_key = ?", retryKey);
  return row && decodeEntry(row.position, row.data).event;
}
