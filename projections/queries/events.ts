import { decodeEntry, type Entry } from "../../domain/entry.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { Views } from "../views.js";

/** Past every position. */
export const NOW = Number.MAX_SAFE_INTEGER;

const PAGE_EVENTS = 500;
const PAGE_BYTES = 256 * 1024;

interface Row {
  readonly position: number;
  readonly data: Uint8Array;
  readonly job: number | null;
  readonly queue: string | null;
}

/** Events of some rows of `jobs`, or of one of `job_sets`, or with neither all events. */
export interface EventFilter {
  readonly jobs?: readonly number[] | undefined;
  readonly jobSet?: number | undefined;
}

export interface TaggedEntry extends Entry, Pick<Row, "job" | "queue"> {}

export interface EventPage {
  readonly entries: TaggedEntry[];
  /** Every selected event up to here is in this page or an earlier one. */
  readonly position: number;
}

function condition({ jobs, jobSet }: EventFilter): string {
  if (jobs) return "INDEXED BY events_by_job WHERE job IN (SELECT value FROM json_each(:jobs))";
  return jobSet === undefined ? "WHERE true" : "INDEXED BY events_by_set WHERE job_set = :jobSet";
}

/** The first of the selected events that are after `after` and not after `until`, which has been projected. */
export function readEvents(views: Views, filter: EventFilter, after: number, until: number): EventPage {
  const rows = views.iterate<Row>(
    `SELECT position, data, job, queue FROM events ${condition(filter)}
     AND position > :after AND position <= :until ORDER BY position LIMIT ${PAGE_EVENTS}`,
    { jobs: JSON.stringify(filter.jobs ?? []), jobSet: filter.jobSet ?? null, after, until },
  );
  const entries: TaggedEntry[] = [];
  let bytes = 0;
  for (const { position, data, job, queue } of rows) {
    entries.push({ ...decodeEntry(position, data), job, queue });
    bytes += data.length;
    if (bytes >= PAGE_BYTES || entries.length === PAGE_EVENTS) return { entries, position };
  }
  return { entries, position: Math.max(after, until) };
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
