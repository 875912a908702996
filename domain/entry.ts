import { timestampMs } from "@bufbuild/protobuf/wkt";
import { type Event, EventSchema } from "../gen/muster/v1/event_pb.js";
import { decode } from "./wire/decode.js";

/** An event that is in the log. */
export interface Entry {
  readonly position: number;
  readonly event: Event;
}

export class UnknownEvent extends Error {
  override name = "UnknownEvent";
}

/** Skipping an event would give a wrong state, so a reader stops at one that it does not know. */
export function decodeEntry(position: number, bytes: Uint8Array, read = decode): Entry {
  const event = read(EventSchema, bytes);
  if (event.area.value?.kind.case === undefined) {
    throw new UnknownEvent(
      `The event at position ${position} was written by a newer Muster. Upgrade to read this log`,
    );
  }
  return { position, event };
}

/** Such as "jobSubmitted". */
export function kindOf(event: Event): string {
  return event.area.value?.kind.case ?? "";
}

export function timeOf({ time }: Event): number {
  return time ? timestampMs(time) : 0;
}
