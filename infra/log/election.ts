export interface Candidate {
  /** The position of its election while it writes, and otherwise 0. The highest claim is chosen. */
  claim(): number;
  /** Called with the outcome of every round. */
  onOutcome(chosen: boolean): void;
}

/**
 * Chooses which of a log's servers should write. It is only a hint: it may be late, or choose two for a
 * while, and the log's rule then decides between them.
 */
export interface Election {
  join(candidate: Candidate): void;
  /** Leaves and joins again, so that every server hears a fresh outcome. */
  resign(): void;
  /** Leaves, so that another server is chosen at once. */
  close(): Promise<void>;
}
