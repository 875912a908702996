import { uptime } from "node:os";
import type { Logger } from "../support/logger.js";
import { durationText } from "../support/time.js";
import type { After } from "./alarm.js";

/** A step of the machine's clock beyond this is a jump. */
const JUMP_MS = 5_000;
/** A jump is believed once it has lasted so long. */
const DOUBT_MS = 300_000;
/** A server that starts has no earlier reading, so it doubts a clock that is this far past the log's last event. */
const LONG_ABSENCE_MS = 30 * 86_400_000;
const DOUBT_AT_START_MS = 20_000;
const LOOK_MS = 250;
/** The pace of a time that is ahead of the machine's: the lead shrinks, and durations stay nearly right. */
const PACE = 0.99;
/** A lead beyond this takes hours to shrink, and is worth a repair. */
export const LARGE_LEAD_MS = 60_000;

export interface Clocks {
  /** The machine's time of day, which may be set. */
  now(): number;
  /** Milliseconds from any origin, which nobody can set. */
  steady(): number;
}

/** `performance.now` stands still while the machine is suspended, and its uptime does not. */
export function realClocks(): Clocks {
  const uptimeOverMs = (): number => uptime() * 1000 - performance.now();
  const atStartMs = uptimeOverMs();
  let [offsetMs, suspendedMs] = [Date.now() - performance.now(), 0];
  return {
    now: () => Date.now(),
    steady() {
      const awakeMs = performance.now();
      if (Math.abs(Date.now() - awakeMs - offsetMs) > JUMP_MS) {
        offsetMs = Date.now() - awakeMs;
        suspendedMs = Math.max(suspendedMs, uptimeOverMs() - atStartMs);
      }
      return awakeMs + suspendedMs;
    },
  };
}

/** The cell's time: the machine's, except that it never falls, never stands still, and doubts a jump. */
export class CellClock {
  /** The machine's time as it is believed, less the steady clock. */
  #offsetMs: number | undefined;
  #jump: { readonly offsetMs: number; readonly sinceMs: number } | undefined;
  #timeMs = 0;
  #readAtMs = 0;
  #leads = false;

  constructor(private readonly world: Clocks & { readonly logger: Logger; readonly after: After }) {}

  readonly now = (): number => this.notBefore(0);

  /** Reads the time, after moving it on to that of an event in the log if need be. */
  notBefore(loggedMs: number): number {
    const steadyMs = this.world.steady();
    const machineMs = this.#machineTime(steadyMs);
    const pacedMs = this.#timeMs && this.#timeMs + (steadyMs - this.#readAtMs) * PACE;
    this.#timeMs = Math.max(machineMs, pacedMs, loggedMs);
    this.#readAtMs = steadyMs;
    const leadMs = this.#timeMs - machineMs;
    if (leadMs > LARGE_LEAD_MS && !this.#leads) {
      this.world.logger.warn(
        { lead: durationText(leadMs) },
        `the log's time is ahead of this machine's clock; if the clock is right, see "muster cell repair-clock"`,
      );
    }
    this.#leads = leadMs > LARGE_LEAD_MS;
    return Math.floor(this.#timeMs);
  }

  /** Starts afresh from the machine's clock, after giving one that looks wrong some time to be put right. */
  async start(lastEventMs: number): Promise<void> {
    const { now, steady, after, logger } = this.world;
    const looksWrong = (): boolean => lastEventMs > 0 && now() - lastEventMs > LONG_ABSENCE_MS;
    if (looksWrong()) {
      logger.warn(
        { gap: durationText(now() - lastEventMs), wait: durationText(DOUBT_AT_START_MS) },
        "the clock is far past the log's last event; waiting in case it is put right",
      );
    }
    for (const untilMs = steady() + DOUBT_AT_START_MS; looksWrong() && steady() < untilMs; )
      await new Promise<void>((resolve) => after(LOOK_MS, resolve));
    [this.#offsetMs, this.#jump, this.#timeMs] = [undefined, undefined, 0];
    this.notBefore(lastEventMs);
  }

  #machineTime(steadyMs: number): number {
    const nowMs = this.world.now();
    const offsetMs = nowMs - steadyMs;
    const believedMs = this.#offsetMs ?? offsetMs;
    if (Math.abs(offsetMs - believedMs) > JUMP_MS) {
      const step = { by: durationText(Math.abs(offsetMs - believedMs)), ahead: offsetMs > believedMs };
      if (!this.#jump || Math.abs(offsetMs - this.#jump.offsetMs) > JUMP_MS) {
        this.#jump = { offsetMs, sinceMs: steadyMs };
        this.world.logger.warn(step, `the clock has jumped; it is believed after ${durationText(DOUBT_MS)}`);
      }
      if (steadyMs - this.#jump.sinceMs < DOUBT_MS) return steadyMs + believedMs;
      this.world.logger.warn(step, "the clock's jump has lasted, and is believed");
    }
    [this.#offsetMs, this.#jump] = [offsetMs, undefined];
    return nowMs;
  }
}
