import { useEffect, useRef, useState } from "preact/hooks";
import { pause } from "../store.js";
import type { Screen } from "./screen.js";

export const SCROLLBACK_ROWS = 20_000;
const RETRY_MS = 2_000;

type Bundle = typeof import("./screen.js");
let bundle: Promise<Bundle> | undefined;

async function load(): Promise<Bundle> {
  // A browser remembers that an address failed, so each try has its own.
  for (let tries = 0; ; tries++) {
    const loaded = await import(`/console/screen.js?${tries}`).catch(() => pause(RETRY_MS));
    if (loaded) return loaded;
  }
}

/** Opens a terminal in the element that is given `holder`, and calls `use` once. Its signal fires on unmounting. */
export function useScreen(use: (screen: Screen, signal: AbortSignal) => void) {
  const holder = useRef<HTMLDivElement>(null);
  const [screen, setScreen] = useState<Screen>();
  useEffect(() => {
    const stop = new AbortController();
    bundle ??= load();
    void bundle.then(({ Screen }) => {
      if (stop.signal.aborted || !holder.current) return;
      const opened = new Screen(holder.current, SCROLLBACK_ROWS);
      stop.signal.addEventListener("abort", () => opened.close());
      setScreen(opened);
      use(opened, stop.signal);
    });
    return () => stop.abort();
  }, []);
  return { holder, screen };
}
