import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useContext, useEffect, useState } from "preact/hooks";
import type { LocateMomentResponse } from "../../../../gen/muster/v1/log_service_pb.js";
import { TIME_HINT, timeOf } from "../../../client/times.js";
import { msOf, timeText } from "../../../support/time.js";
import { connected } from "../live.js";
import { go, hrefWith, momentOf, useRoute } from "../route.js";
import { useStore } from "../store.js";
import { Clock } from "./basics.js";
import { useTyped } from "./table.js";

const STEPS = 1_000;

function travel(ms: number): void {
  go(hrefWith({ at: ms >= Date.now() ? "" : new Date(ms).toISOString() }));
}

export function TimeControl({ place }: { place: LocateMomentResponse | undefined }) {
  const { at, param } = useRoute();
  const [shownMs, isConnected] = [useContext(Clock), useStore(connected)];
  const [dragged, setDragged] = useState<number>();
  useEffect(() => setDragged(undefined), [param("at")]);
  const firstMs = place?.firstTime ? msOf(place.firstTime) : Date.now();
  const msAt = (step: number): number =>
    step === STEPS ? Date.now() : Math.round(firstMs + ((Date.now() - firstMs) * step) / STEPS);
  const step = dragged ?? (at ? Math.round((STEPS * (shownMs - firstMs)) / (Date.now() - firstMs)) : STEPS);
  const textOf = (ms: number): string => timeText(timestampFromMs(ms));
  const typed = useTyped(
    dragged !== undefined && dragged < STEPS ? textOf(msAt(dragged)) : at ? textOf(shownMs) : "",
  );

  function enter(input: HTMLInputElement): void {
    const text = input.value.trim();
    const ms = timeOf(text || "now");
    if (momentOf(text)?.at.case === "position") go(hrefWith({ at: text }));
    else if (ms !== undefined) travel(text === "" || text === "now" ? Number.POSITIVE_INFINITY : ms);
    else {
      input.setCustomValidity(`Please ${TIME_HINT}, or a position in the log.`);
      input.reportValidity();
    }
  }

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
        aria-valuetext={at ? textOf(shownMs) : "now"}
        max={STEPS}
        value={step}
        onInput={({ currentTarget }) => setDragged(currentTarget.valueAsNumber)}
        onChange={({ currentTarget: { valueAsNumber } }) =>
          travel(valueAsNumber === STEPS ? Number.POSITIVE_INFINITY : msAt(valueAsNumber))
        }
      />
      <input
        id="time"
        type="text"
        aria-label="Time"
        placeholder="Go to “2h ago”, 03:12…"
        autocomplete="off"
        {...typed}
        onKeyDown={({ key, currentTarget }) =>
          key === "Enter" ? enter(currentTarget) : currentTarget.setCustomValidity("")
        }
      />
      <button
        type="button"
        class={at ? "primary" : ""}
        disabled={!at}
        onClick={() => go(hrefWith({ at: "" }))}
      >
        Now
      </button>
    </div>
  );
}
