import type { Output } from "../../../../gen/muster/v1/job_service_pb.js";
import { visible } from "../live.js";
import { isOutage, problemOf } from "../session.js";
import { pause } from "../store.js";
import { LogText } from "./log-text.js";
import { OutputReader, type Source } from "./reader.js";
import type { Screen } from "./screen.js";
import { SCROLLBACK_ROWS } from "./use-screen.js";

const PAUSE_MS = { busy: 250, idle: 1_000 };
/** So many lines fill any screen, unless some of them redraw others. */
const FILLING_LINES = SCROLLBACK_ROWS + 500;
const MAX_DOWNLOAD_BYTES = 2 ** 29;

export interface Progress {
  readonly phase: "loading" | "following" | "paused" | "over";
  readonly hasText: boolean;
  readonly isCut: boolean;
  readonly problem: string;
}

/** Feeds the screen until the run's output is complete. It stands still while someone reads, or nobody looks. */
export async function follow(
  screen: Screen,
  source: Source,
  { signal, isOver, report }: { signal: AbortSignal; isOver(): boolean; report(progress: Progress): void },
): Promise<void> {
  let [reader, text] = [new OutputReader(source, FILLING_LINES + 1), new LogText()];
  let [hasText, lastNotice, pages] = [false, "", 0];
  /** Undefined once it is known that the screen lacks nothing that it has room for. */
  let tailLines: number | undefined = 0;
  const isWanted = (): boolean => visible.value && !screen.isBeingRead && !signal.aborted;
  const tell = (phase: Progress["phase"], problem = ""): void =>
    report({ phase, hasText, isCut: screen.isFull, problem });

  async function show(page: Output[]): Promise<boolean> {
    // A node that has gone is reported to every call.
    const pieces = page.filter(({ notice }) => !notice || notice !== lastNotice);
    lastNotice = page.at(-1)?.notice ?? "";
    const shown = pieces.map((piece) => text.of(piece)).join("");
    if (tailLines !== undefined)
      for (const { data } of pieces) for (const byte of data) if (byte === 10) tailLines++;
    hasText ||= shown !== "";
    pages++;
    await screen.write(shown);
    return isWanted();
  }

  while (!signal.aborted) {
    const [wasOver, pagesBefore] = [isOver(), pages];
    if (!isWanted()) {
      if (screen.isBeingRead) tell("paused");
      await pause(PAUSE_MS.busy);
      continue;
    }
    try {
      await reader.turn(signal, show);
    } catch (error) {
      // The top bar says when the server is away.
      tell(hasText ? "following" : "loading", isOutage(error) ? "" : problemOf(error));
      await pause(PAUSE_MS.idle);
      continue;
    }
    if (reader.isAtEnd && tailLines !== undefined) {
      const wasMostlyRedraws = tailLines >= FILLING_LINES && !screen.isFull;
      tailLines = undefined;
      if (wasMostlyRedraws) {
        screen.clear();
        [reader, text] = [new OutputReader(source), new LogText()];
      }
    }
    if (reader.isLost || (wasOver && reader.isAtEnd && pages === pagesBefore)) return tell("over");
    tell(hasText || reader.isAtEnd ? "following" : "loading");
    if (reader.isAtEnd && !wasOver) await pause(pages > pagesBefore ? PAUSE_MS.busy : PAUSE_MS.idle);
  }
}

/** All that the node keeps, byte for byte, and what is missing from it. */
export async function fetchWhole(source: Source, signal: AbortSignal) {
  const reader = new OutputReader(source);
  const [parts, gaps] = [[] as Blob[], new Set<string>()];
  let bytes = 0;
  function take(page: Output[]): boolean {
    for (const { gap, notice } of page) if (gap) gaps.add(notice);
    const part = new Blob(page.map(({ data }) => data.slice()));
    parts.push(part);
    bytes += part.size;
    if (bytes > MAX_DOWNLOAD_BYTES) gaps.add("the job writes faster than this browser reads");
    return bytes <= MAX_DOWNLOAD_BYTES;
  }
  while (!reader.isAtEnd && bytes <= MAX_DOWNLOAD_BYTES) {
    await reader.turn(signal, take).catch((error) => {
      if (signal.aborted || !isOutage(error)) throw error;
      return pause(PAUSE_MS.idle);
    });
    signal.throwIfAborted();
  }
  return { file: new Blob(parts, { type: "text/plain" }), gaps: [...gaps] };
}
