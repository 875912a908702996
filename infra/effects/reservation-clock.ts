import { SYSTEM } from "../../domain/access/caller.js";
import { nextAlarmMs, ringAlarms } from "../../domain/reservations/clock.js";
import type { Engine } from "../engine/engine.js";

/** So that a change of the machine's time is noticed. */
const LONGEST_SLEEP_MS = 60_000;
const RETRY_MS = 1_000;

/** Wakes the writer when a waiting reservation's time comes or passes. */
export function keepReservationTime(engine: Engine): void {
  let timer: NodeJS.Timeout | undefined;

  function ring(): void {
    engine
      .execute(SYSTEM, ({ reservations }, { nowMs }) => ({
        events: ringAlarms(reservations, nowMs),
        result: nextAlarmMs(reservations) - nowMs,
      }))
      .then(set, () => engine.isWriter && set(RETRY_MS));
  }

  function set(delayMs: number): void {
    clearTimeout(timer);
    if (Number.isFinite(delayMs)) timer = setTimeout(ring, Math.min(delayMs, LONGEST_SLEEP_MS)).unref();
  }

  engine.on("ready", ring);
  engine.on("reset", () => clearTimeout(timer));
  engine.on("commit", (entries) => {
    const isRequest = entries.some(
      ({ event: { area } }) =>
        area.case === "reservations" && area.value.kind.case === "reservationRequested",
    );
    if (isRequest) queueMicrotask(ring);
  });
}
