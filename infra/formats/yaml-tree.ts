import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import { quoted } from "../../domain/refusal.js";
import { isList, isMapping, MAX_DEPTH, type Mapping, type Tree } from "./kubernetes/tree.js";

/** Counted with every alias written out, so that a small file cannot stand for an enormous one. */
const MAX_EXPANDED_CHARACTERS = 64 * 2 ** 20;
const CHARACTERS_PER_VALUE = 16;
const PLAIN_TAGS = /^(!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge))$/;

export type Fail = (offset: number, problem: string) => Error;

interface Anchored {
  readonly tree: Tree;
  readonly size: number;
}

/** Turns the documents of one file into trees, resolving aliases and merge keys within a shared budget. */
export class TreeBuilder {
  #size = 0;
  readonly #anchors = new Map<string, Anchored>();

  constructor(private readonly fail: Fail) {}

  document(contents: ParsedNode | null): Tree {
    this.#anchors.clear();
    return this.#build(contents, 0);
  }

  #build(node: ParsedNode | null, depth: number): Tree {
    if (!node) return null;
    const [offset] = node.range;
    if (depth > MAX_DEPTH) throw this.fail(offset, `nested more than ${MAX_DEPTH} levels deep`);
    if (isAlias(node)) {
      const anchored = this.#anchors.get(node.source);
      if (!anchored) throw this.fail(offset, `no anchor ${quoted(node.source)} comes before this alias`);
      this.#spend(anchored.size, offset);
      return anchored.tree;
    }
    if (node.tag && !PLAIN_TAGS.test(node.tag)) throw this.fail(offset, `unknown tag ${quoted(node.tag)}`);
    const before = this.#size;
    this.#spend(CHARACTERS_PER_VALUE + (isScalar(node) ? node.source.length : 0), offset);
    let tree: Tree;
    if (isSeq(node)) tree = node.items.map((item) => this.#build(item, depth + 1));
    else tree = isMap(node) ? this.#mapping(node, depth + 1) : textOf(node);
    if (node.anchor) this.#anchors.set(node.anchor, { tree, size: this.#size - before });
    return tree;
  }

  #spend(size: number, offset: number): void {
    this.#size += size;
    if (this.#size <= MAX_EXPANDED_CHARACTERS) return;
    throw this.fail(
      offset,
      `with its aliases written out, the file is over ${MAX_EXPANDED_CHARACTERS / 2 ** 20} MiB`,
    );
  }

  #mapping(node: YAMLMap.Parsed, depth: number): Mapping {
    const entries = new Map<string, Tree>();
    const merged: Mapping[] = [];
    for (const pair of node.items) {
      const [offset] = pair.key?.range ?? node.range;
      const key = this.#build(pair.key, depth);
      const value = this.#build(pair.value, depth);
      if (typeof key !== "string")
        throw this.fail(offset, "a key must be text; if this is a value, put it in quotes");
      if (key === "<<") {
        for (const source of isList(value) ? value : [value]) {
          if (!isMapping(source)) throw this.fail(offset, '"<<" takes a mapping or a list of mappings');
          merged.push(source);
        }
      } else if (entries.has(key)) throw this.fail(offset, `the key ${quoted(key)} is given twice`);
      else entries.set(key, value);
    }
    for (const [key, value] of merged.flatMap(Object.entries)) if (!entries.has(key)) entries.set(key, value);
    return Object.fromEntries(entries);
  }
}

function textOf(scalar: Scalar.Parsed): string | null {
  return scalar.value === null ? null : scalar.source;
}
