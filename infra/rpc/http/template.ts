import { quoted, Refusal } from "../../../domain/refusal.js";

export interface Template {
  /** Of two templates that match a path, the one with more fixed text wins. */
  readonly fixedLength: number;
  matches(path: string): boolean;
  params(path: string): Record<string, string>;
}

const PART = /\{([\w.]+)(?:=([^}]+))?\}|[^{]+/g;

/** Compiles a `google.api.http` path, such as `/v2/{name=projects/*}:reset`. */
export function compileTemplate(template: string): Template {
  const names: string[] = [];
  const source = template.replace(PART, (fixed, name?: string, pattern = "*") => {
    if (name === undefined) return patternSource(fixed);
    names.push(name);
    return `(${patternSource(pattern)})`;
  });
  const expression = new RegExp(`^${source}$`);
  return {
    fixedLength: template.replace(/\{[\w.]+=?|[}*]/g, "").length,
    matches: (path) => expression.test(path),
    params(path) {
      const values = expression.exec(path) ?? [];
      return Object.fromEntries(names.map((name, index) => [name, decode(values[index + 1] ?? "")]));
    },
  };
}

function patternSource(pattern: string): string {
  const wildcards: Record<string, string> = { "**": ".*", "*": "[^/]+" };
  return pattern.replace(/\*\*?|[^\w/]/g, (token) => wildcards[token] ?? `\\${token}`);
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Refusal("invalid", `${quoted(text)} in the path is not valid percent-encoding`);
  }
}
