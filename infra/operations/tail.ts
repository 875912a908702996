import { setImmediate as yieldToCalls } from "node:timers/promises";
import { type EventFilter, type EventPage, readEvents } from "../../projections/queries/events.js";
import type { Core } from "../engine/core.js";
import { paced } from "../support/pacing.js";

export interface TailOptions {
  /** A function is asked before each page. */
  readonly filter: EventFilter | (() => EventFilter);
  /** Exclusive. */
  readonly after: number;
  /** Where to stop; it has been projected. Without it, the tail goes on until the signal fires. */
  readonly until?: number | undefined;
  readonly signal: AbortSignal;
}

/**
 * The selected events in order, each once; a page may be empty. Old and new events are read from the
 * same table by position, so there is no seam between them, and a slow reader holds nothing in memory.
 */
export async function* tail(
  { views, projected }: Core,
  { filter, after, until, signal }: TailOptions,
): AsyncGenerator<EventPage> {
  for (let position = after; until === undefined || position < until; ) {
    await projected.reach(position + 1, signal);
    const page = await paced(() => {
      signal.throwIfAborted();
      return readEvents(
        views,
        typeof filter === "function" ? filter() : filter,
        position,
        until ?? projected.value,
      );
    });
    position = page.position;
    yield page;
    if (position < projected.value) await yieldToCalls();
  }
}
