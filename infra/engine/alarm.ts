/** Calls back after so long. What it returns cancels that. */
export type After = (delayMs: number, work: () => void) => () => void;

export const afterRealTime: After = (delayMs, work) => {
  const timer = setTimeout(work, delayMs);
  return () => clearTimeout(timer);
};

/** Lets one loop sleep until it is needed. A ring while the loop is awake ends its next sleep. */
export class Alarm {
  #rung = false;
  #wake: (() => void) | undefined;

  constructor(private readonly after: After) {}

  readonly ring = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  async sleep(atMostMs: number): Promise<void> {
    if (!this.#rung) {
      let cancel = (): void => {};
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        cancel = this.after(atMostMs, resolve);
      });
      cancel();
    }
    this.#rung = false;
  }
}
