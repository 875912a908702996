import type { Terms } from "./protocol.js";

/** A pod's deadline and its warning, by the monotonic clock: setting the time moves neither. */
export class TimeLimit {
  seconds: number;
  warned = false;
  readonly #startMs: number;
  readonly #warningSeconds: number | undefined;

  constructor({ deadlineSeconds, warning }: Pick<Terms, "deadlineSeconds" | "warning">, ageMs = 0) {
    this.seconds = deadlineSeconds;
    this.#warningSeconds = warning?.secondsBefore;
    this.#startMs = performance.now() - ageMs;
  }

  get isOver(): boolean {
    return this.#secondsLeft() <= 0;
  }

  get isWarningTime(): boolean {
    return this.#warningSeconds !== undefined && this.#secondsLeft() <= this.#warningSeconds;
  }

  /** A warning that is ahead again will be sent again. */
  move(seconds: number): void {
    this.seconds = seconds;
    this.warned &&= this.isWarningTime;
  }

  #secondsLeft(): number {
    return this.seconds > 0 ? this.seconds - (performance.now() - this.#startMs) / 1000 : Infinity;
  }
}
