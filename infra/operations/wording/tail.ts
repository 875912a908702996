// The end of a failed pod's output, for places that are no terminal.
import { stripVTControlCharacters } from "node:util";

/** For each line, the texts that were drawn over each other on it. */
function drawings(tail: string): string[][] {
  const text = stripVTControlCharacters(tail).trimEnd();
  return text === "" ? [] : text.split("\n").map((line) => line.split("\r").filter((each) => each.trim()));
}

export const withoutNumbers = (text: string): string => text.replace(/\d[\d.]*/g, "0");

/** An error may be written over a bar, so a line is not one just because it was redrawn. */
function isProgress(drawn: readonly string[]): boolean {
  const [last = "", before] = drawn.toReversed();
  if (/\d%\|.*\]\s*$/.test(last)) return true;
  return before !== undefined && (/\d%/.test(last) || withoutNumbers(before) === withoutNumbers(last));
}

/** Without colours, and each as it was last drawn. */
export function plainLines(tail: string): string[] {
  return drawings(tail).map((drawn) => drawn.at(-1) ?? "");
}

/** The last line that is not a progress bar, or "". */
export function lastWords(tail: string): string {
  const drawn = drawings(tail).findLast((each) => each.length > 0 && !isProgress(each));
  return drawn?.at(-1)?.trim() ?? "";
}
