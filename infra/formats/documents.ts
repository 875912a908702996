import {
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
  type YAMLError,
  type Document as YamlDocument,
} from "yaml";
import { invalid } from "../../domain/refusal.js";
import { withoutCommentLines } from "./json-comments.js";
import { foldKey } from "./kubernetes/json-layout.js";
import { MAX_DEPTH, type Tree } from "./kubernetes/tree.js";
import { type Damage, damageIn, damageInScalar, oddSpaceIn } from "./pasted.js";
import { readText } from "./text.js";
import { type Fail, TreeBuilder } from "./yaml-tree.js";

/** One document of a YAML or JSON file. */
export interface Document {
  readonly tree: Tree;
  /** Such as `sweep.yaml:12: jobs[0].priority`. For a field that is absent, the line is its parent's. */
  locate(field: string): string;
}

/** The offset of the deepest node on the way to a field. Keys may hold dots, so the path is matched, not split. */
function offsetOf(node: unknown, field: string, offset: number): number {
  if (isSeq(node)) {
    const [, index, rest = ""] = /^\[(\d+)\](.*)$/s.exec(field) ?? [];
    const item = node.items[Number(index)];
    return isNode(item) ? offsetOf(item, rest, item.range?.[0] ?? offset) : offset;
  }
  if (!isMap(node)) return offset;
  const wanted = foldKey(field.replace(/^\./, ""));
  for (const { key, value } of node.items) {
    if (!isScalar(key)) continue;
    const name = foldKey(key.source ?? "");
    const rest = wanted.slice(name.length);
    if (wanted.startsWith(name) && /^($|[.[])/.test(rest))
      return offsetOf(value, rest, key.range?.[0] ?? offset);
  }
  return offset;
}

/** Damage from pasting, outside quotes and block scalars, which may hold anything. */
function firstDamage(text: string, documents: readonly YamlDocument[]): Damage | undefined {
  const all = [...damageIn(text)].sort((a, b) => a.offset - b.offset);
  if (all.length === 0 && !oddSpaceIn(text)) return undefined;
  if (documents.some(({ errors }) => errors.some(isTooDeep))) return undefined;
  let next = 0;
  let swallowed: Damage | undefined;
  for (const document of documents) {
    // Scalars come in the order of the text.
    visit(document, {
      Scalar(key, { type, range }, path) {
        if (type === "PLAIN" && range && !swallowed) {
          const mayBePair = key === "key" || path.some((node) => isCollection(node) && node.flow);
          const damage = damageInScalar(text.slice(range[0], range[1]), mayBePair);
          swallowed = damage && { ...damage, offset: range[0] + damage.offset };
        }
        if (type === "PLAIN" || !range || (all[next]?.offset ?? -1) < range[0]) return;
        while ((all[next]?.offset ?? range[1]) < range[1]) next++;
      },
    });
  }
  return all[next] ?? swallowed;
}

function isTooDeep({ code }: YAMLError): boolean {
  return code === "RESOURCE_EXHAUSTION";
}

function describeError(error: YAMLError, line = ""): string {
  if (isTooDeep(error)) return `nested more than ${MAX_DEPTH} levels deep`;
  return `not valid YAML or JSON: ${oddSpaceIn(line) ?? error.message.split("\n")[0]}`;
}

/** In YAML, a line that starts with `//` is data. */
function uncommentedIfJson(text: string): string {
  const bare = withoutCommentLines(text);
  if (bare === text) return text;
  try {
    JSON.parse(bare);
    return bare;
  } catch {
    return text;
  }
}

/** Documents that hold nothing are left out. */
export function parseDocuments(text: string, name: string): Document[] {
  const lineCounter = new LineCounter();
  const place = (offset: number): string => `${name}:${lineCounter.linePos(offset).line}`;
  const fail: Fail = (offset, problem) => invalid(place(offset), problem);
  const builder = new TreeBuilder(fail);
  const bare = uncommentedIfJson(text);
  // The library's own check for repeated keys takes quadratic time.
  const parsed = parseAllDocuments(bare, {
    lineCounter,
    uniqueKeys: false,
    prettyErrors: false,
    schema: "core",
  });
  const damage = firstDamage(bare, parsed);
  if (damage) throw fail(damage.offset, damage.problem);
  return parsed.flatMap(({ errors: [error], contents }) => {
    if (error)
      throw fail(
        error.pos[0],
        describeError(error, bare.split("\n")[lineCounter.linePos(error.pos[0]).line - 1]),
      );
    const tree = builder.document(contents);
    const locate = (field: string): string =>
      place(offsetOf(contents, field, contents?.range[0] ?? 0)) + (field && `: ${field}`);
    return tree === null ? [] : [{ tree, locate }];
  });
}

export async function readDocuments(path: string): Promise<Document[]> {
  const name = path === "-" ? "standard input" : path;
  const documents = parseDocuments(await readText(path, name), name);
  if (documents.length === 0) throw invalid(name, "the file is empty: it holds no job and no queue");
  return documents;
}
