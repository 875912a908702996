import { create } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Option } from "@commander-js/extra-typings";
import { type Moment, MomentSchema } from "../../../gen/muster/v1/moment_pb.js";
import { TIME_HINT, timeOf } from "../../../infra/client/times.js";
import { msOf, timeText } from "../../../infra/support/time.js";
import { Misuse } from "../failure.js";
import { refuse, wholeNumber } from "./parsers.js";

export const parsePosition = wholeNumber(0, Number.MAX_SAFE_INTEGER);

export function parseTime(text: string): Timestamp {
  return timestampFromMs(timeOf(text) ?? refuse(TIME_HINT));
}

/** A bare number is a position in the log. */
export function parseMoment(text: string): Moment {
  if (/^\d+$/.test(text))
    return create(MomentSchema, { at: { case: "position", value: BigInt(parsePosition(text)) } });
  const time = parseTime(text);
  if (msOf(time) > Date.now()) refuse("that is in the future");
  return create(MomentSchema, { at: { case: "time", value: time } });
}

export function atOption(description = "as it was then") {
  return new Option(
    "--at <time|position>",
    `${description}: "2h ago", "2026-03-01 03:12", or a position from "muster audit"`,
  ).argParser(parseMoment);
}

export function requireInOrder({
  since,
  until,
}: {
  readonly since?: Timestamp;
  readonly until?: Timestamp;
}): void {
  if (since && until && msOf(since) > msOf(until))
    throw new Misuse(`--since (${timeText(since)}) is later than --until (${timeText(until)})`);
}
