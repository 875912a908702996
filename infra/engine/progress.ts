import type { Log } from "../log/log.js";
import { durationText } from "../support/time.js";

const LOOK_MS = 1_000;
const LOOKS_PER_LINE = 5;

/** Hears how far a long replay has come. Every fifth report `isLine`: one to print. */
export type OnProgress = (text: string, isLine: boolean) => void;

export function progressText(from: number, at: number, end: number, tookMs: number): string {
  const left = at > from ? `about ${durationText((tookMs * (end - at)) / (at - from))} left` : "starting";
  const [done, all] = [at, end].map((position) => position.toLocaleString("en"));
  return `replaying the log: ${Math.floor((100 * at) / end)}% (position ${done} of ${all}), ${left}`;
}

/** Reports on `work` once a second, so a short replay says nothing. */
export async function withProgress<Result>(
  log: Pick<Log, "extent">,
  position: () => number,
  onProgress: OnProgress,
  work: () => Promise<Result>,
): Promise<Result> {
  const end = await log.extent();
  let first: { readonly at: number; readonly ms: number } | undefined;
  let looks = 0;
  const timer = setInterval(() => {
    const [at, ms] = [position(), performance.now()];
    // The pace is measured from here, since loading a snapshot passes many positions at once.
    if (!first?.at) first = { at, ms };
    if (at < end) onProgress(progressText(first.at, at, end, ms - first.ms), looks++ % LOOKS_PER_LINE === 1);
  }, LOOK_MS);
  return work().finally(() => clearInterval(timer));
}
