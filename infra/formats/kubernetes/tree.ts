import { invalid, quoted } from "../../../domain/refusal.js";

/**
 * Parsed JSON or YAML. A number keeps its text, so that the field it fills decides what it means:
 * `0.10` stays "0.10" as an argument, and no digit of a large quantity is lost.
 */
export type Tree = string | boolean | null | readonly Tree[] | Mapping;
export type Mapping = { readonly [key: string]: Tree };

export const MAX_DEPTH = 64;

export function isList(tree: Tree): tree is readonly Tree[] {
  return Array.isArray(tree);
}

export function isMapping(tree: Tree): tree is Mapping {
  return typeof tree === "object" && tree !== null && !isList(tree);
}

export function describe(tree: Tree): string {
  if (tree === null) return "nothing";
  if (isList(tree)) return "a list";
  return isMapping(tree) ? "a mapping" : quoted(String(tree));
}

export function childPath(path: string, key: string): string {
  const printable = /^[\w./-]{1,120}$/.test(key) ? key : quoted(key);
  return path ? `${path}.${printable}` : printable;
}

export function asMapping(tree: Tree, path: string): Mapping {
  if (isMapping(tree)) return tree;
  throw invalid(path, `expected a mapping of keys to values, but found ${describe(tree)}`);
}

export function asList(tree: Tree, path: string): readonly Tree[] {
  if (isList(tree)) return tree;
  throw invalid(path, `expected a list, but found ${describe(tree)}`);
}

export function asText(tree: Tree, path: string, expected = "text"): string {
  if (typeof tree !== "object") return String(tree);
  throw invalid(path, `expected ${expected}, but found ${describe(tree)}`);
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export function parseJsonTree(text: string): Tree {
  try {
    // Quoting would make a malformed number look like good JSON.
    JSON.parse(text);
  } catch (error) {
    throw invalid("", `not valid JSON: ${error instanceof Error ? error.message : error}`);
  }
  return JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`)));
}
