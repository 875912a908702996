export interface StoredRecord {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** A back end: records at rising offsets, with no knowledge of what they hold. */
export interface RecordStore {
  /** Names the store in messages. */
  readonly name: string;
  /**
   * Stores the record durably, once or more, and gives one copy's offset. After a throw it may still land.
   * A store that may have come back with less than it had first calls `check`, and sends nothing if that throws.
   */
  send(bytes: Uint8Array, check?: () => Promise<void>): Promise<number>;
  /** Stores the records in order. Some may be stored twice. */
  sendAll(records: readonly Uint8Array[]): Promise<void>;
  /** An offset above that of every record that was acknowledged before this call began. */
  end(): Promise<number>;
  /** The next few records from an offset that is below the end. */
  fetch(offset: number): Promise<readonly StoredRecord[]>;
  /** For a store with several writers: resolves once there is a record at the offset, or after a while. */
  wait?(offset: number): Promise<void>;
  close(): Promise<void>;
}

/** How much a store returns from one fetch, give or take a record. */
export const FETCH_BYTES = 2 * 2 ** 20;
