import { encode } from "../../domain/wire/encode.js";
import { type Event, EventSchema } from "../../gen/muster/v1/event_pb.js";
import { MAX_BATCH_BYTES } from "../log/log.js";

/** Room for a batch's header, and for each event's tag and length. */
const BATCH_OVERHEAD_BYTES = 1_000;
const EVENT_OVERHEAD_BYTES = 6;

/** One command's events, which stay together, and whoever waits for them to be durable. */
export interface Parcel {
  readonly events: readonly Event[];
  readonly encoded: readonly Uint8Array[];
  readonly bytes: number;
  settle(error?: Error): void;
}

/** What has been decided and not yet sent to the log, in order. */
export class Outbox {
  #parcels: Parcel[] = [];
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  get isEmpty(): boolean {
    return this.#parcels.length === 0;
  }

  add(events: readonly Event[], settle: Parcel["settle"]): void {
    const encoded = events.map((event) => encode(EventSchema, event));
    const bytes = encoded.reduce((sum, { length }) => sum + length + EVENT_OVERHEAD_BYTES, 0);
    this.#parcels.push({ events, encoded, bytes, settle });
    this.#bytes += bytes;
  }

  /** As many parcels as fit in one batch, and at least one. */
  takeBatch(): Parcel[] {
    let bytes = 0;
    const over = this.#parcels.findIndex((parcel, index) => {
      if (index > 0 && bytes + parcel.bytes > MAX_BATCH_BYTES - BATCH_OVERHEAD_BYTES) return true;
      bytes += parcel.bytes;
      return false;
    });
    this.#bytes -= bytes;
    return this.#parcels.splice(0, over < 0 ? this.#parcels.length : over);
  }

  failAll(error: Error): void {
    this.#bytes = 0;
    for (const { settle } of this.#parcels.splice(0)) settle(error);
  }
}
