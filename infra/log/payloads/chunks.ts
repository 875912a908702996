/** A back end for payloads: chunks by key. Nothing is created until the first chunk is stored. */
export interface ChunkStore {
  /** Durable when it returns. A chunk is never empty. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  get(key: string): Promise<Uint8Array | undefined>;
  /** The size of each chunk whose key starts so, by rising key. */
  list(prefix?: string): Promise<Map<string, number>>;
  delete(key: string): Promise<void>;
  /** Lets the bytes of deleted chunks leave the disk. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}
