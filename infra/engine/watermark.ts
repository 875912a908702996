interface Waiter {
  readonly target: number;
  settle(error?: unknown): void;
}

/** A number that only rises, and can be waited for. */
export class Watermark {
  readonly #waiters = new Set<Waiter>();
  #failure: Error | undefined;
  #stall: Error | undefined;

  constructor(public value: number) {}

  get isStalled(): boolean {
    return this.#stall !== undefined;
  }

  /** Fails every wait until the next rise. */
  stall(error: Error): void {
    this.#stall = error;
    for (const waiter of this.#waiters) waiter.settle(error);
  }

  raise(value: number): void {
    this.#stall = undefined;
    this.value = value;
    for (const waiter of this.#waiters) if (waiter.target <= value) waiter.settle();
  }

  /** Fails every wait, now and later. */
  fail(error: Error): void {
    this.#failure ??= error;
    for (const waiter of this.#waiters) waiter.settle(error);
  }

  reach(target: number, signal?: AbortSignal): Promise<void> {
    if (this.#failure || signal?.aborted) return Promise.reject(this.#failure ?? signal?.reason);
    if (target <= this.value) return Promise.resolve();
    if (this.#stall) return Promise.reject(this.#stall);
    return new Promise((resolve, reject) => {
      const abort = (): void => waiter.settle(signal?.reason);
      const waiter: Waiter = {
        target,
        settle: (error) => {
          this.#waiters.delete(waiter);
          signal?.removeEventListener("abort", abort);
          if (error === undefined) resolve();
          else reject(error);
        },
      };
      this.#waiters.add(waiter);
      signal?.addEventListener("abort", abort);
    });
  }
}
