import { Chain } from "./chain.js";
import type { Log } from "./log.js";
import type { RecordStore } from "./store.js";

const FETCH_RECORDS = 64;

/** A store whose offsets are indexes into `records`. */
export function createMemoryStore(records: Uint8Array[] = []): RecordStore {
  return {
    name: "memory",
    send: async (bytes) => records.push(bytes) - 1,
    sendAll: async (more) => void records.push(...more),
    end: async () => records.length,
    fetch: async (offset) =>
      records
        .slice(offset, offset + FETCH_RECORDS)
        .map((bytes, index) => ({ offset: offset + index, bytes })),
    close: async () => {},
  };
}

/** A log for unit tests. Logs made from the same array are the same log; closing one loses nothing. */
export function createMemoryLog(records: Uint8Array[] = []): Log {
  return new Chain(createMemoryStore(records));
}
