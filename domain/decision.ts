import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Event, EventSchema } from "../gen/muster/v1/event_pb.js";
import type { Caller } from "./access/caller.js";

/** An event before the engine has given it a time and, unless it names one, an actor. */
export type Draft = MessageInitShape<typeof EventSchema>;

/** All that a decision may know besides the state. */
export interface Context {
  readonly nowMs: number;
  readonly caller: Caller;
  /** A new lower-case ULID. */
  newId(): string;
  /** The event that carried this retry key, if any did. */
  earlier(retryKey: string): Event | undefined;
}

export interface Decision<Result> {
  readonly events: readonly Draft[];
  readonly result: Result;
  /** Nobody is answered until a later event, so these may wait a moment for others to share their batch. */
  readonly canWait?: boolean;
}

/** A decision whose caller needs to know only that it was carried out. */
export function record(events: readonly Draft[]): Decision<void> {
  return { events, result: undefined };
}
