// biome-ignore-all lint/suspicious/noControlCharactersInRegex: terminal escapes are this file's subject
import type { Output } from "../../../../gen/muster/v1/job_service_pb.js";

/** To the start of a line that has wrapped up to so many times: each backspace crosses one wrap, if there is one. */
const HOME = `${"\r\b".repeat(12)}\r`;
const MOVES = /\r*\n|\r+|\x1b\[(\d?\d?)[AF]/g;
const TOKENS = /\x1b\[([0-?]*)[ -/]*([@-~])|[\r\n]|[^\r\n\x1b]+/g;
/** Its meaning depends on what follows. */
const UNFINISHED = /(?:\r+|\x1b(?:\[[0-?]{0,40})?)$/;
const KEPT_CHARACTERS = 1_000;

class Stream {
  readonly decoder = new TextDecoder();
  unfinished = "";
}

/**
 * Turns a pod's two streams into text for one terminal. The job did not know the terminal's width, so its
 * redraws must reach back over wraps, and it wrote to two pipes, so neither may draw over the other's line.
 */
export class LogText {
  readonly #streams = [new Stream(), new Stream()] as const;
  #last: Stream | undefined;
  #end = "";
  /** How far up the stream may go. The other's text can arrive between a nested bar's way down and its way back. */
  #ownLines = 0;

  of({ data, stderr, notice }: Pick<Output, "data" | "stderr" | "notice">): string {
    if (notice) return `${this.#turnTo(undefined)}\x1b[0;2m[${notice}]\x1b[0m${this.#noted("\n")}`;
    const stream = this.#streams[stderr ? 1 : 0];
    const start = this.#turnTo(stream);
    const text = stream.unfinished + stream.decoder.decode(data, { stream: true });
    stream.unfinished = UNFINISHED.exec(text.slice(-50))?.[0] ?? "";
    const finished = this.#noted(text.slice(0, text.length - stream.unfinished.length));
    return start + finished.replace(MOVES, (move, rows?: string) => this.#moved(move, rows));
  }

  #moved(move: string, rows: string | undefined): string {
    if (rows === undefined && !move.endsWith("\n")) return HOME;
    const up = rows === undefined ? -1 : Math.min(Number(rows) || 1, this.#ownLines);
    this.#ownLines -= up;
    return up < 0 ? "\n" : `${HOME}\x1b[A`.repeat(up);
  }

  #noted(text: string): string {
    this.#end = (this.#end + text).slice(-KEPT_CHARACTERS);
    return text;
  }

  /** A line that a bar has blanked, to make way for a message, is used again. */
  #turnTo(stream: Stream | undefined): string {
    if (stream === this.#last) return "";
    const isDrawnOn = endsOnDrawnLine(this.#end);
    [this.#last, this.#end, this.#ownLines] = [stream, "", 0];
    // Below the cursor there can only be nested bars, which are drawn again.
    return `${isDrawnOn ? "\n" : HOME}\x1b[J`;
  }
}

/** Whether anything shows on the line where the text leaves the cursor. If that cannot be told, it does. */
function endsOnDrawnLine(text: string): boolean {
  const top = text.length < KEPT_CHARACTERS ? 0 : Number.NEGATIVE_INFINITY;
  const isDrawn = new Map([[top, false]]);
  let [line, isAtStart] = [0, false];
  for (const [token, amount, final] of text.matchAll(TOKENS)) {
    if (token === "\n") isDrawn.set(++line, isDrawn.get(line) ?? false);
    else if (final === "A" || final === "F") line = Math.max(top, line - (Number(amount) || 1));
    else if (final === "K" && (isAtStart || amount === "2")) isDrawn.set(line, false);
    else if (final) continue;
    else if (token !== "\r" && (isAtStart || token.trim())) isDrawn.set(line, token.trim() !== "");
    isAtStart = token === "\r";
  }
  return isDrawn.get(line) ?? true;
}
