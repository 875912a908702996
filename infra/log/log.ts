/** A place in the log from which reading can go on. Offsets are reused after a loss, hence the hash. */
export interface Checkpoint {
  /** The last position taken; 0 in an empty log. */
  readonly position: number;
  /** The back end's offset of the next record to read. */
  readonly offset: number;
  /** The SHA-256 of the last batch that counted, in hex; empty in an empty log. */
  readonly hash: string;
}

export const START: Checkpoint = { position: 0, offset: 0, hash: "" };

/**
 * Events that were appended together. They hold consecutive positions that end at `end.position`.
 * The chunks of a large payload use up positions of their own, so commits may be apart.
 */
export interface Commit {
  readonly events: readonly Uint8Array[];
  readonly end: Checkpoint;
}

export type AppendResult =
  | { readonly won: true; readonly end: Checkpoint }
  /** Another writer's batch took the position. */
  | { readonly won: false };

/** The most that one stored batch holds. Events that need more are stored as chunks. */
export const MAX_BATCH_BYTES = 900_000;

/** The most that one append holds. It is all in memory, twice, in every reader. */
export const MAX_APPEND_BYTES = 512 * 2 ** 20;

/** One append-only, hash-chained log of opaque events. */
export interface Log {
  /** Yields what counts after the checkpoint, up to the end as it is now. Throws `LogDamaged`. */
  read(after: Checkpoint): AsyncIterable<Commit>;
  /** The stored records that count, checked, a few at a time, up to the end as it is now. For copies. */
  batches(): AsyncIterable<Uint8Array[]>;
  /**
   * Appends the events, all or none, if `head` is still the end. One call at a time.
   * A throw leaves the outcome unknown: read again before building on anything.
   */
  append(head: Checkpoint, events: readonly Uint8Array[]): Promise<AppendResult>;
  /** Whether nothing that counts followed `head` at some moment after this call began. */
  endsAt(head: Checkpoint): Promise<boolean>;
  /** About how far the positions reach, without reading the log. It is only a hint. */
  extent(): Promise<number>;
  /** Resolves when another process may have added something after `head`. It is only a hint. */
  wait(head: Checkpoint): Promise<void>;
  close(): Promise<void>;
}

/** Data was lost or altered, or is in a newer format. The message names the place. */
export class LogDamaged extends Error {
  override name = "LogDamaged";
}

/** The disk is full or Kafka does not answer. Trying again later may work. */
export class LogUnavailable extends Error {
  override name = "LogUnavailable";
}

/** The directory, topic or credentials are not fit for this log. The message says what to change. */
export class LogMisconfigured extends Error {
  override name = "LogMisconfigured";
}
