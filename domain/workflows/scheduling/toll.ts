/** Differences in cost below this are rounding. */
export const EPSILON = 1e-9;

/** What it costs to stop some victims: their highest rank, the sum of their shares, and the oldest. */
export interface Toll {
  readonly rank: number;
  readonly share: number;
  readonly count: number;
  readonly sequence: number;
}

export function tollOf(victims: Iterable<Toll>): Toll {
  const toll = { rank: -(2 ** 32), share: 0, count: 0, sequence: 2 ** 53 };
  for (const { rank, share, sequence } of victims) {
    toll.rank = Math.max(toll.rank, rank);
    toll.share += share;
    toll.count++;
    toll.sequence = Math.min(toll.sequence, sequence);
  }
  return toll;
}

/** The lowest class first, then the least work, then the newest. */
export function compareCosts(a: Toll, b: Toll): number {
  const more = a.share - b.share;
  return (
    a.rank - b.rank || (Math.abs(more) > EPSILON && more) || a.count - b.count || b.sequence - a.sequence
  );
}
