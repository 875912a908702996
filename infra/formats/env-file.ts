import { invalid } from "../../domain/refusal.js";
import { decodeText } from "./text.js";

const SKIPPED = /(?:[ \t]*(?:#[^\n]*)?(?:\n|$))*/y;
const NAME = /[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=/y;
const OPENS_QUOTE = /[ \t]*["']/y;
const QUOTED = /[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)")[ \t]*(?:#[^\n]*)?(?=\n|$)/sy;
const BARE = /[^\n]*/y;
const ESCAPES: Partial<Record<string, string>> = { n: "\n", r: "\r", t: "\t", '"': '"', "\\": "\\", $: "$" };

/** Reads NAME=VALUE lines. A refusal reaches the log, so it gives a line's number and never its text. */
export function parseEnvFile(bytes: Buffer, path: string): Record<string, string> {
  const text = decodeText(bytes, path);
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  };
  const refuse = (problem: string): never => {
    throw invalid(`${path}:${text.slice(0, at).split("\n").length}`, problem);
  };
  const value = (): string => {
    const [, single, double] = take(QUOTED) ?? [];
    if (single !== undefined) return single;
    if (double !== undefined)
      return double.replace(/\\(.)/gs, (whole, char: string) => ESCAPES[char] ?? whole);
    if (take(OPENS_QUOTE)) refuse("a quote is not closed, or text follows it");
    return (take(BARE)?.[0] ?? "").replace(/[ \t]#.*/s, "").trim();
  };
  const pairs: [string, string][] = [];
  for (take(SKIPPED); at < text.length; take(SKIPPED)) {
    pairs.push([
      take(NAME)?.[1] ?? refuse("write NAME=VALUE, with letters, digits and _ in the name"),
      value(),
    ]);
  }
  return Object.fromEntries(pairs);
}
