// One tail of the log tells every query on the page when to ask again.
import { useEffect, useState } from "preact/hooks";
import { api, noticeFailure, problemOf } from "./session.js";
import { Store } from "./store.js";

const RECONNECT_MS = 1_000;
/** Some things change with no event, such as a chart's right edge. */
const REFRESH_MS = 10_000;
const LEAST_PAUSE_MS = 400;
/** A query rests for this many times as long as it took, so that open pages cannot keep a server busy. */
const REST_FACTOR = 4;

export const connected = new Store(true);
const changes = new Store(0);

export function refresh(): void {
  changes.set(changes.value + 1);
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

async function tail(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      for await (const _ of api.log.tail(
        { fromEnd: true, follow: true, brief: true, fold: true },
        { signal },
      )) {
        connected.set(true);
        refresh();
      }
    } catch (error) {
      if (signal.aborted) return;
      noticeFailure(error);
    }
    connected.set(false);
    await pause(RECONNECT_MS);
  }
}

export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

/** Returns the function that stops it. */
export function followLog(): () => void {
  const stop = new AbortController();
  const timer = setInterval(refresh, REFRESH_MS);
  void tail(stop.signal);
  return () => {
    stop.abort();
    clearInterval(timer);
  };
}

export interface Answer<Data> {
  readonly data?: Data | undefined;
  readonly problem?: string | undefined;
}

/** Asks when `key` changes, and again after each change in the log. While the server is away, the last answer stays. */
export function useQuery<Data>(
  key: string,
  ask: (call: { signal: AbortSignal }) => Promise<Data>,
): Answer<Data> {
  const [answer, setAnswer] = useState<Answer<Data> & { key?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    let [busy, due] = [false, false];
    async function askOnce(): Promise<void> {
      try {
        const data = await ask({ signal: stop.signal });
        if (!stop.signal.aborted) setAnswer({ key, data });
      } catch (error) {
        if (stop.signal.aborted) return;
        noticeFailure(error);
        setAnswer((last) => ({
          key,
          data: last.key === key ? last.data : undefined,
          problem: problemOf(error),
        }));
      }
    }
    async function run(): Promise<void> {
      due = true;
      if (busy) return;
      for (busy = true; due && !stop.signal.aborted; ) {
        due = false;
        const startMs = performance.now();
        await askOnce();
        await pause(
          Math.min(REFRESH_MS, Math.max(LEAST_PAUSE_MS, REST_FACTOR * (performance.now() - startMs))),
        );
      }
      busy = false;
    }
    void run();
    const unlisten = changes.listen(() => void run());
    return () => {
      stop.abort();
      unlisten();
    };
  }, [key]);
  return answer;
}
