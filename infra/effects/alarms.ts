import { SYSTEM } from "../../domain/access/caller.js";
import type { Draft } from "../../domain/decision.js";
import { beginDue } from "../../domain/jobs/holding.js";
import { nextAlarmMs, ringAlarms } from "../../domain/reservations/clock.js";
import { endOutages } from "../../domain/workflows/outages.js";
import type { State } from "../../domain/workflows/state.js";
import type { Engine } from "../engine/engine.js";

/** So that a change of the machine's time is noticed. */
const LONGEST_SLEEP_MS = 60_000;
const RETRY_MS = 1_000;

function whatIsDue(
  { jobs, reservations, capacity }: State,
  nowMs: number,
): { events: Draft[]; result: number } {
  const { events, nextMs } = endOutages(capacity, nowMs);
  const begun = beginDue(jobs, nowMs);
  return {
    events: [...ringAlarms(reservations, nowMs), ...events, ...begun.events],
    result: Math.min(nextAlarmMs(reservations), nextMs, begun.nextMs) - nowMs,
  };
}

/** Wakes the writer for a job's begin time, a waiting reservation's times, and the return of what was set aside. */
export function keepAlarms(engine: Engine): void {
  let timer: NodeJS.Timeout | undefined;

  function ring(): void {
    engine
      .execute(SYSTEM, (state, { nowMs }) => whatIsDue(state, nowMs))
      .then(set, () => engine.isWriter && set(RETRY_MS));
  }

  function set(delayMs: number): void {
    clearTimeout(timer);
    if (Number.isFinite(delayMs))
      timer = setTimeout(ring, Math.max(0, Math.min(delayMs, LONGEST_SLEEP_MS))).unref();
  }

  engine.on("ready", ring);
  engine.on("reset", () => clearTimeout(timer));
  engine.on("commit", (entries) => {
    const setsAlarm = entries.some(
      ({ event: { area } }) =>
        (area.case === "reservations" && area.value.kind.case === "reservationRequested") ||
        (area.case === "jobs" &&
          area.value.kind.case === "jobSubmitted" &&
          area.value.kind.value.spec?.beginTime) ||
        (area.case === "capacity" && area.value.kind.case === "outageSet"),
    );
    if (setsAlarm) queueMicrotask(ring);
  });
}
