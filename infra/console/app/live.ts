// A browser opens only six connections to an HTTP/1.1 server, for all its tabs together. So no page keeps a
// stream open: it asks where the log ends, which tells its queries when to ask again and that the server answers.
import { useEffect, useState } from "preact/hooks";
import { msOf } from "../../support/time.js";
import { useRoute } from "./route.js";
import { api, noticeFailure, problemOf } from "./session.js";
import { pause, Store, useStore } from "./store.js";

const PULSE_MS = 1_000;
const PULSE_TIMEOUT_MS = 5_000;
export const QUERY_TIMEOUT_MS = 60_000;
/** Some things change with no event, such as a chart's right edge. */
const REFRESH_MS = 10_000;
const LEAST_PAUSE_MS = 400;
/** A query rests for this many times as long as it took, so that open pages cannot keep a server busy. */
const REST = { usual: { factor: 4, mostMs: REFRESH_MS }, long: { factor: 40, mostMs: 20_000 } };

export const connected = new Store(true);
/** By the server's clock, in milliseconds. It moves once a second. */
export const now = new Store(Date.now());
export const logStart = new Store<number | undefined>(undefined);
export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

const changes = new Store(0);
const commands = new Store(0);
let serverAheadMs = 0;

/** The latest that the server's clock can show. */
export function serverNow(): number {
  return Date.now() + serverAheadMs;
}

/** After the visitor's own command, no query finishes its rest. */
export function askAgainAtOnce(): void {
  commands.set(commands.value + 1);
}

function refresh(): void {
  changes.set(changes.value + 1);
}

/** Gives the log's end, if the server answers soon. */
export async function pulse(signal: AbortSignal): Promise<bigint> {
  const askedMs = Date.now();
  const { endPosition, firstTime, serverTime } = await api.log.locateMoment(
    {},
    { signal, timeoutMs: PULSE_TIMEOUT_MS },
  );
  if (serverTime) serverAheadMs = msOf(serverTime) - askedMs;
  logStart.set(firstTime && msOf(firstTime));
  return endPosition;
}

async function keepPulse(signal: AbortSignal): Promise<void> {
  for (let last: bigint | undefined; !signal.aborted; await pause(PULSE_MS)) {
    const end = await pulse(signal).catch(noticeFailure);
    if (signal.aborted) return;
    connected.set(end !== undefined);
    if (end !== undefined && end !== last) refresh();
    last = end;
  }
}

/** Returns the function that stops it. */
export function followLog(): () => void {
  const stop = new AbortController();
  const timers = [setInterval(refresh, REFRESH_MS), setInterval(() => now.set(serverNow()), 1_000)];
  now.set(serverNow());
  void keepPulse(stop.signal);
  return () => {
    stop.abort();
    timers.forEach(clearInterval);
  };
}

export interface Answer<Data> {
  readonly data?: Data | undefined;
  readonly problem?: string | undefined;
}

/**
 * Asks when `key` changes, and again after each change in the log. The last answer stays while the server is
 * away, and until a new key has its own, unless it was for another moment.
 */
export function useQuery<Data>(
  key: string,
  ask: (call: { signal: AbortSignal }) => Promise<Data>,
  rest: keyof typeof REST = "usual",
): Answer<Data> {
  const moment = useRoute().param("at");
  const [answer, setAnswer] = useState<Answer<Data> & { key?: string; moment?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    const call = { signal: stop.signal, timeoutMs: QUERY_TIMEOUT_MS };
    let [busy, due] = [false, false];
    async function askOnce(): Promise<void> {
      try {
        const data = await ask(call);
        if (!stop.signal.aborted) setAnswer({ key, moment, data });
      } catch (error) {
        if (stop.signal.aborted) return;
        noticeFailure(error);
        setAnswer((last) => ({
          key,
          moment,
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
        const { factor, mostMs } = REST[rest];
        await pause(Math.min(mostMs, Math.max(LEAST_PAUSE_MS, factor * (performance.now() - startMs))));
      }
      busy = false;
    }
    void run();
    const unlisten = changes.listen(() => void run());
    return () => {
      stop.abort();
      unlisten();
    };
  }, [key, useStore(commands)]);
  return answer.key === key || answer.moment === moment ? answer : {};
}
