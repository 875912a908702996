import type { Event } from "../../gen/muster/v1/event_pb.js";

interface Group {
  readonly events: readonly Event[];
  /** The last position of its batch, once that is known. */
  position: number;
}

/** The events that the state has and the read models may lack. */
export class Unprojected {
  readonly #groups: Group[] = [];
  readonly #byRetryKey = new Map<string, Event>();
  #committed = 0;

  add(events: readonly Event[]): void {
    this.#groups.push({ events, position: Number.POSITIVE_INFINITY });
    for (const event of events) if (event.retryKey) this.#byRetryKey.set(event.retryKey, event);
  }

  /** The oldest `count` uncommitted groups are in a batch that ends at `position`. */
  commit(count: number, position: number): void {
    for (const group of this.#groups.slice(this.#committed, this.#committed + count))
      group.position = position;
    this.#committed += count;
  }

  dropUpTo(position: number): void {
    const kept = this.#groups.findIndex((group) => group.position > position);
    const dropped = this.#groups.splice(0, kept < 0 ? this.#groups.length : kept);
    this.#committed -= dropped.length;
    for (const { events } of dropped)
      for (const { retryKey } of events) if (retryKey) this.#byRetryKey.delete(retryKey);
  }

  withRetryKey(key: string): Event | undefined {
    return this.#byRetryKey.get(key);
  }

  all(): Event[] {
    return this.#groups.flatMap(({ events }) => events);
  }
}
