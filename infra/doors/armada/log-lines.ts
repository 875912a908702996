import { fromJson, toJson } from "@bufbuild/protobuf";
import { type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt";
import { invalid, quoted } from "../../../domain/refusal.js";

// Agents do not time each line. A line's stamp is its run's start plus its number in nanoseconds, so
// that a client that passes a stamp back goes on from that line.

/** The log's times are whole milliseconds, which leaves this many stamps for a run. */
const MAX_STAMPS = 1_000_000;
/** Within what gRPC clients accept by default. */
const MAX_REPLY_BYTES = 2_000_000;
const BYTES_PER_STAMP = 40;

export interface Line {
  readonly timestamp: string;
  readonly line: string;
}

export interface LinesWanted {
  readonly sinceTime: string;
  /** All if 0. */
  readonly tailLines: number;
}

function nanosOf({ seconds, nanos }: Timestamp): bigint {
  return seconds * 1_000_000_000n + BigInt(nanos);
}

function parseTime(text: string): bigint {
  try {
    return nanosOf(fromJson(TimestampSchema, text));
  } catch {
    throw invalid("sinceTime", `${quoted(text)} is not a time such as 2026-01-31T12:00:00Z`);
  }
}

/** A time that is no line's stamp gives every line, unless the run was over by then. */
function firstLine(sinceTime: string, start: Timestamp, end: Timestamp | undefined): number {
  if (sinceTime === "") return 0;
  const since = parseTime(sinceTime);
  const offset = since - nanosOf(start);
  if (offset >= 0n && offset < MAX_STAMPS) return Number(offset);
  return end && since > nanosOf(end) ? Number.POSITIVE_INFINITY : 0;
}

export function stampLines(
  text: string,
  start: Timestamp,
  end: Timestamp | undefined,
  wanted: LinesWanted,
): Line[] {
  const lines = text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
  const first = Math.max(
    firstLine(wanted.sinceTime, start, end),
    wanted.tailLines && lines.length - wanted.tailLines,
  );
  const stamped: Line[] = [];
  for (let [index, bytes] = [first, 0]; index < lines.length; index++) {
    const line = (lines[index] ?? "").slice(0, MAX_REPLY_BYTES / 4);
    bytes += Buffer.byteLength(line) + BYTES_PER_STAMP;
    if (bytes > MAX_REPLY_BYTES) break;
    const stamp = { ...start, nanos: start.nanos + Math.min(index, MAX_STAMPS - 1) };
    stamped.push({ line, timestamp: toJson(TimestampSchema, stamp) });
  }
  return stamped;
}
