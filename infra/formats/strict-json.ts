import { invalid, quoted } from "../../domain/refusal.js";
import { withoutCommentLines } from "./json-comments.js";
import { MAX_DEPTH } from "./kubernetes/tree.js";
import { damageIn } from "./pasted.js";

export type Json = null | boolean | number | string | Json[] | JsonMap;
export type JsonMap = { [key: string]: Json };

export function isJsonMap(value: Json | undefined): value is JsonMap {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at;
}

/** `JSON.parse` would keep the last of two values for a key, and says nothing. */
function checkStructure(text: string, path: string): void {
  const keys: Set<string>[] = [];
  let [start, end] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      start = at + 1;
      end = at = endOfString(text, at);
    } else if (character === "{" || character === "[") {
      if (keys.push(new Set()) > MAX_DEPTH) throw invalid(path, `nested more than ${MAX_DEPTH} levels deep`);
    } else if (character === "}" || character === "]") keys.pop();
    else if (character === ":") {
      const [seen, key] = [keys.at(-1), text.slice(start, end)];
      if (seen?.has(key)) throw invalid(path, `the key ${quoted(key)} is given twice`);
      seen?.add(key);
    }
  }
}

/** For JSON that may be far too large for the YAML reader. It takes a byte order mark and lines of `//` comment. */
export function parseStrictJson(given: string, path: string): Json {
  const text = withoutCommentLines(given.replace(/^\ufeff/, ""));
  if (text.trim() === "") throw invalid(path, "is empty");
  if (/^\s*[{[]/.test(text)) checkStructure(text, path);
  try {
    return JSON.parse(text);
  } catch (error) {
    const [damage] = damageIn(text);
    throw invalid(
      path,
      `not valid JSON: ${damage?.problem ?? (error as Error).message.replace(/\s+/g, " ")}`,
    );
  }
}
