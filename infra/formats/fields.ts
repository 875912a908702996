import { invalid, quoted } from "../../domain/refusal.js";
import { foldKey } from "./kubernetes/json-layout.js";
import { suggestion } from "./kubernetes/suggest.js";
import { asList, asMapping, asText, childPath, type Tree } from "./kubernetes/tree.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export function numberIn(text: string): number | undefined {
  return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

/** A word such as a type, however it was typed: in any case or width, with spaces around it or a full stop after. */
export function keyword(text: string): string {
  return text.normalize("NFKC").trim().replace(/\.$/, "").toLowerCase();
}

/** A mapping in a format that lets writers add keys. Only one that looks like a slip for a known key is refused. */
export class Fields<Key extends string> {
  readonly #values = new Map<Key, Tree>();

  constructor(
    tree: Tree | undefined,
    readonly path: string,
    keys: readonly Key[],
  ) {
    for (const [given, value] of Object.entries(asMapping(tree ?? {}, path))) {
      const key = keys.find((each) => foldKey(each) === foldKey(given.trim()));
      if (key === undefined) {
        const hint = suggestion(given, keys);
        if (hint.endsWith("?")) throw invalid(childPath(path, given), `unknown key${hint}`);
      } else if (this.#values.has(key)) throw invalid(this.at(key), "this key is given twice");
      else this.#values.set(key, value);
    }
  }

  at(key: Key): string {
    return childPath(this.path, key);
  }

  get(key: Key): Tree | undefined {
    return this.#values.get(key) ?? undefined;
  }

  /** The paths of those keys whose values are not empty. */
  filled(...keys: Key[]): string[] {
    return keys.filter((key) => Object.keys(this.get(key) ?? {}).length > 0).map((key) => this.at(key));
  }

  text(key: Key): string | undefined {
    const tree = this.get(key);
    return tree === undefined ? undefined : asText(tree, this.at(key));
  }

  required(key: Key): string {
    const text = this.text(key)?.trim();
    if (!text) throw invalid(this.at(key), "is required");
    return text;
  }

  /** A key with no value is refused, since the default is seldom what was meant. */
  count(key: Key, limit = Number.MAX_SAFE_INTEGER): number | undefined {
    if (!this.#values.has(key)) return undefined;
    const text = asText(this.get(key) ?? null, this.at(key), "a whole number").trim();
    // "1.000" is one to some people and a thousand to others.
    if (/^\+?\d+(\.0?)?$/.test(text) && Number(text) <= limit) return Number(text);
    throw invalid(this.at(key), `${quoted(text)} is not a whole number from 0 to ${limit}`);
  }

  flag(key: Key): boolean {
    const text = this.text(key) ?? "false";
    if (/^(true|false|yes|no|on|off)$/i.test(text)) return /^(true|yes|on)$/i.test(text);
    throw invalid(this.at(key), `expected true or false, but found ${quoted(text)}`);
  }

  list<Item>(key: Key, read: (tree: Tree, path: string) => Item): Item[] {
    return asList(this.get(key) ?? [], this.at(key)).map((tree, index) =>
      read(tree, `${this.at(key)}[${index}]`),
    );
  }
}
