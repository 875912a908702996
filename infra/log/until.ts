import type { Checkpoint, Commit, Log } from "./log.js";

const readOnly = (): never => {
  throw new Error("a log that ends in the past can only be read");
};

/** The log as it was before its first event that `isLater`, or else as it is when first read to its end. */
export function logUntil(log: Log, isLater: (position: number, event: Uint8Array) => boolean): Log {
  let last = Number.POSITIVE_INFINITY;

  async function* read(after: Checkpoint): AsyncGenerator<Commit> {
    if (after.position >= last) return;
    let reached = after.position;
    for await (const { events, end } of log.read(after)) {
      const first = end.position - events.length + 1;
      const later = (event: Uint8Array, index: number): boolean =>
        first + index > last || isLater(first + index, event);
      const whole = !later(events.at(-1) as Uint8Array, events.length - 1);
      const count = whole ? events.length : events.findIndex(later);
      if (count > 0) {
        reached = first + count - 1;
        yield { events: events.slice(0, count), end: { ...end, position: reached } };
      }
      if (!whole) break;
    }
    last = reached;
  }

  return {
    read,
    batches: readOnly,
    append: readOnly,
    endsAt: async ({ position }) => position >= last,
    extent: () => log.extent(),
    wait: () => new Promise(() => {}),
    close: async () => {},
  };
}
