import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useEffect, useState } from "preact/hooks";
import { TIME_HINT, timeOf } from "../../../client/times.js";
import { timeText } from "../../../support/time.js";
import { connected, logStart, now, serverNow } from "../live.js";
import { go, hrefWith, momentOf, useRoute } from "../route.js";
import { useStore } from "../store.js";
import { useTyped } from "./table.js";

const STEPS = 1_000;
/** The slider is logarithmic in age beyond this, so that it reaches both minutes and months ago. */
const KNEE_MS = 60_000;

const stretched = (ageMs: number): number => Math.log1p(Math.max(0, ageMs) / KNEE_MS);
const textOf = (ms: number): string => timeText(timestampFromMs(ms));

function travel(ms: number | undefined): void {
  go(hrefWith({ at: ms === undefined ? "" : new Date(ms).toISOString() }));
}

function zoneAt(ms: number): string {
  const parts = new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" }).formatToParts(ms);
  return (parts.at(-1)?.value ?? "").replace("GMT", "UTC").replace(/\+0$/, "");
}

/** Gives what is wrong with the text, if it leads nowhere. */
function goTo(text: string): string | undefined {
  const nowMs = serverNow();
  const ms = timeOf(text || "now", nowMs);
  if (momentOf(text)?.at.case === "position") return void go(hrefWith({ at: text }));
  if (ms === undefined) return `Please ${TIME_HINT}, or a position in the log.`;
  if (ms > nowMs) return `${textOf(ms)} is in the future. It is now ${textOf(nowMs)} ${zoneAt(nowMs)}.`;
  return void travel(ms === nowMs ? undefined : ms);
}

/** `pastMs` is undefined for the present, and while a position's time is being asked for. */
export function TimeControl({ pastMs }: { pastMs: number | undefined }) {
  const { at, param } = useRoute();
  const [nowMs, isConnected] = [useStore(now), useStore(connected)];
  const firstMs = useStore(logStart) ?? nowMs;
  const [dragged, setDragged] = useState<number>();
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    setDragged(undefined);
    setProblem(undefined);
  }, [param("at")]);
  const whole = stretched(nowMs - firstMs) || 1;
  const msAt = (step: number): number | undefined =>
    step === STEPS ? undefined : Math.round(nowMs - KNEE_MS * Math.expm1(whole * (1 - step / STEPS)));
  const step = dragged ?? Math.round(STEPS * (1 - stretched(nowMs - (pastMs ?? nowMs)) / whole));
  const shownMs = dragged === undefined ? pastMs : msAt(dragged);
  const typed = useTyped(shownMs === undefined ? "" : textOf(shownMs));

  const [tone, status] = !isConnected
    ? ["bad", "Reconnecting…"]
    : at
      ? ["warn", "In the past"]
      : ["good", "Live"];
  return (
    <div class={at ? "topbar past" : "topbar"}>
      <output class={`badge ${tone}`} aria-label="Connection">
        {status}
      </output>
      <input
        type="range"
        aria-label="Moment"
        aria-valuetext={shownMs === undefined ? "now" : textOf(shownMs)}
        max={STEPS}
        value={step}
        onInput={({ currentTarget }) => setDragged(currentTarget.valueAsNumber)}
        onChange={({ currentTarget }) => {
          travel(msAt(currentTarget.valueAsNumber));
          setDragged(undefined);
        }}
      />
      <input
        id="time"
        type="text"
        aria-label="Time"
        aria-invalid={problem !== undefined}
        placeholder="Go to “2h ago”, 03:12…"
        autocomplete="off"
        {...typed}
        onKeyDown={({ key, currentTarget }) =>
          setProblem(key === "Enter" ? goTo(currentTarget.value.trim()) : undefined)
        }
        onBlur={() => setProblem(undefined)}
      />
      <span class="zone dim" title={`All times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`}>
        {zoneAt(shownMs ?? nowMs)}
      </span>
      <button type="button" class={at ? "primary" : ""} disabled={!at} onClick={() => travel(undefined)}>
        Now
      </button>
      {problem && (
        <div class="notice bad" role="alert">
          {problem}
        </div>
      )}
    </div>
  );
}
