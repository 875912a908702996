import type { Delivery, Progress } from "../../projections/database.js";

/** A delivery in one buffer, which moves to another thread for far less than its events would one by one. */
export interface Packed {
  readonly bytes: Uint8Array<ArrayBuffer>;
  readonly lengths: readonly number[];
  readonly end: Progress;
}

export function pack({ events, end }: Delivery): Packed {
  const lengths = events.map(({ length }) => length);
  const bytes = new Uint8Array(lengths.reduce((a, b) => a + b, 0));
  let offset = 0;
  for (const event of events) {
    bytes.set(event, offset);
    offset += event.length;
  }
  return { bytes, lengths, end };
}

export function unpack({ bytes, lengths, end }: Packed): Delivery {
  let offset = 0;
  const events = lengths.map((length) => {
    offset += length;
    return bytes.subarray(offset - length, offset);
  });
  return { events, end };
}
