interface Timer {
  readonly atMs: number;
  work: (() => void) | undefined;
}

/** Simulated time. All that happens in a simulation is one of its timers, or a promise that one settles. */
export class Clock {
  nowMs = 0;
  /** The latest first. */
  readonly #timers: Timer[] = [];

  after(delayMs: number, work: () => void): () => void {
    const timer: Timer = { atMs: this.nowMs + delayMs, work };
    this.#timers.splice(this.#timers.findLastIndex(({ atMs }) => atMs > timer.atMs) + 1, 0, timer);
    return () => {
      timer.work = undefined;
    };
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  async runUntil(isDone: () => boolean): Promise<void> {
    // Only from within a promise's turn does a tick come after the others.
    await new Promise(setImmediate);
    while (!isDone()) {
      const timer = this.#timers.pop();
      if (!timer) throw new Error("nothing is left to happen");
      if (!timer.work) continue;
      this.nowMs = timer.atMs;
      timer.work();
      // Every promise that it has settled runs on before the next tick.
      await new Promise((resolve) => process.nextTick(resolve));
    }
  }
}

/** One life of one server's process. Nothing happens in it while it is frozen, or once it is dead. */
export class Life {
  isDead = false;
  frozenUntilMs = 0;

  constructor(private readonly clock: Clock) {}

  get isRunning(): boolean {
    return !this.isDead && this.clock.nowMs >= this.frozenUntilMs;
  }

  readonly after = (delayMs: number, work: () => void): (() => void) => {
    const fire = (): void => {
      if (this.isRunning) work();
      else if (!this.isDead) cancel = this.clock.after(this.frozenUntilMs - this.clock.nowMs, fire);
    };
    let cancel = this.clock.after(delayMs, fire);
    return () => cancel();
  };
}
