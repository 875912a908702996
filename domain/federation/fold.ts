import type { ResourceGraph, Subsystem } from "../../gen/muster/v1/federation_pb.js";
import { NODE } from "./jobspec.js";
import type { Attachment } from "./requirements.js";

const RACK = "rack";

/** Flux calls a node that only serves storage a `storage_node`. */
export function isNode(type: string): boolean {
  return type === NODE || type === "storage_node";
}

/** All the subtrees of a graph that are alike. */
export interface Part {
  readonly id: number;
  readonly type: string;
  /** Its size if it contains nothing, and otherwise 1. */
  readonly amount: number;
  readonly attached: readonly Attachment[];
  /** Each with the number of its copies. */
  readonly children: ReadonlyMap<Part, number>;
}

/** A graph with like subtrees stored once, so that a thousand like nodes cost a match what one does. */
export interface Folded {
  /** Stands above the graph's own root, so that a jobspec may ask for that too. */
  readonly top: Part;
  readonly units: ReadonlyMap<string, string>;
  /** The types of which one vertex contains another. */
  readonly nested: ReadonlySet<string>;
  /** The types that some node contains. */
  readonly inNodes: ReadonlySet<string>;
}

interface Attached {
  key: string;
  readonly list: Attachment[];
}

function attachmentsByVertex(subsystems: Iterable<Subsystem>): Map<number, Attached> {
  const byVertex = new Map<number, Attached>();
  let count = 0;
  for (const { name, vertices } of subsystems) {
    for (const { fields, attachedTo } of vertices) {
      const attachment = { subsystem: name, fields };
      count++;
      for (const index of attachedTo) {
        const attached = byVertex.get(index) ?? { key: "", list: [] };
        attached.key += `${count},`;
        attached.list.push(attachment);
        byVertex.set(index, attached);
      }
    }
  }
  return byVertex;
}

function nestedTypes({ vertices }: ResourceGraph): Set<string> {
  const nested = new Set<string>();
  for (const { type, parent } of vertices) {
    for (let at = parent; at !== undefined && !nested.has(type); at = vertices[at]?.parent) {
      if (vertices[at]?.type === type) nested.add(type);
    }
  }
  return nested;
}

function typesInNodes(parts: Iterable<Part>): Set<string> {
  const inside = new Set(
    [...parts].flatMap(({ type, children }) => (isNode(type) ? [...children.keys()] : [])),
  );
  // The set grows while it is read.
  for (const part of inside) for (const child of part.children.keys()) inside.add(child);
  return new Set([...inside].map(({ type }) => type));
}

export function fold(graph: ResourceGraph, subsystems: Iterable<Subsystem>): Folded {
  const parts = new Map<string, Part>();
  function partOf(type: string, size: number, children?: Map<Part, number>, attached?: Attached): Part {
    const amount = children ? 1 : size;
    const held = children ? [...children].map(([{ id }, copies]) => `${id}*${copies}`).sort() : "";
    const key = `${amount} ${attached?.key} ${held} ${type}`;
    const part = parts.get(key) ?? {
      ...{ id: parts.size, type, amount },
      ...{ attached: attached?.list ?? [], children: children ?? new Map() },
    };
    parts.set(key, part);
    return part;
  }
  const above = (type: string, part: Part): Map<Part, number> =>
    new Map([[partOf(type, 1, new Map([[part, 1]])), 1]]);

  const attachments = attachmentsByVertex(subsystems);
  const childrenOf = new Map<number | undefined, Map<Part, number>>();
  // Rainbow's clients always ask for a rack, so a graph with none counts as one.
  const lacksRack = !graph.vertices.some(({ type }) => type === RACK);
  // Most vertices hold nothing, and are like the one beside them.
  let leaf: Part | undefined;
  for (let index = graph.vertices.length - 1; index >= 0; index--) {
    const { type = "", size, parent } = graph.vertices[index] ?? {};
    const racked = index === 0 && lacksRack;
    let children = childrenOf.get(index);
    if (racked && type === "cluster") children = new Map([[partOf(RACK, 1, children), 1]]);
    const attached = attachments.get(index);
    const isLeaf = !children && !attached;
    const isLike = isLeaf && leaf?.type === type && leaf.amount === Number(size);
    const part: Part = (isLike && leaf) || partOf(type, Number(size), children, attached);
    if (isLeaf) leaf = part;
    const siblings = childrenOf.get(parent) ?? new Map<Part, number>();
    siblings.set(part, (siblings.get(part) ?? 0) + 1);
    childrenOf.set(parent, racked && type !== "cluster" ? above(RACK, part) : siblings);
  }
  const top = partOf("", 1, childrenOf.get(undefined));
  const units = new Map(Object.entries(graph.units));
  return { top, units, nested: nestedTypes(graph), inNodes: typesInNodes(parts.values()) };
}

/** The amount of each type, with its unit. */
export function graphTotals({ vertices, units }: ResourceGraph): Record<string, string> {
  const isParent = new Uint8Array(vertices.length);
  for (const { parent } of vertices) if (parent !== undefined) isParent[parent] = 1;
  const totals = new Map<string, bigint>();
  // Most vertices are like the next, and counting them is far cheaper than adding each.
  let copies = 0;
  vertices.forEach(({ type, size }, index) => {
    const next = vertices[index + 1];
    copies++;
    if (next?.type === type && next.size === size && isParent[index + 1] === isParent[index]) return;
    totals.set(type, (totals.get(type) ?? 0n) + BigInt(copies) * (isParent[index] ? 1n : size));
    copies = 0;
  });
  const unitOf = (type: string): string => (Object.hasOwn(units, type) ? ` ${units[type]}` : "");
  return Object.fromEntries([...totals].map(([type, total]) => [type, `${total}${unitOf(type)}`]));
}
