const WAIT_MS = 10_000;

interface Poll {
  readonly round: number;
  /** The calls that wait, and the consumer behind each. */
  readonly waiting: Map<(unanimous: boolean) => void, number>;
}

/** Where the consumers of a coordinated read wait for each other before they give a task up. */
export class RemovalVotes {
  readonly #polls = new Map<number, Poll>();

  constructor(private readonly waitMs = WAIT_MS) {}

  /** True if all the voters were waiting at once, in the same round. */
  vote(taskId: number, round: number, voter: number, voters: number, signal: AbortSignal): Promise<boolean> {
    const poll = this.#polls.get(taskId) ?? { round, waiting: new Map() };
    if (poll.round !== round || signal.aborted) return Promise.resolve(false);
    this.#polls.set(taskId, poll);
    return new Promise((resolve) => {
      const giveUp = (): void => settle(false);
      const timer = setTimeout(giveUp, this.waitMs);
      const settle = (unanimous: boolean): void => {
        clearTimeout(timer);
        signal.removeEventListener("abort", giveUp);
        poll.waiting.delete(settle);
        if (poll.waiting.size === 0) this.#polls.delete(taskId);
        resolve(unanimous);
      };
      signal.addEventListener("abort", giveUp);
      poll.waiting.set(settle, voter);
      if (new Set(poll.waiting.values()).size >= voters)
        for (const each of [...poll.waiting.keys()]) each(true);
    });
  }
}
