import type { Request } from "../jobspec.js";

/** `count` vertices of a type, each holding all of `inside`. */
export interface Sketch {
  type: string;
  count?: number;
  size?: number;
  unit?: string;
  inside?: Sketch[];
}

export const some = (count: number, type: string, ...inside: Sketch[]): Sketch => ({ type, count, inside });

/** A cluster in JSON Graph Format, as Rainbow writes it. Ids count from "0", parents first. */
export function jgfOf(...inside: Sketch[]) {
  const nodes: Record<string, { label: string; metadata: Record<string, unknown> }> = {};
  const edges: { source: string; target: string; relation: string }[] = [];
  let next = 0;
  function add({ type, count = 1, size = 1, unit = "", inside = [] }: Sketch, parent?: string, within = "") {
    for (let copy = 0; copy < count; copy++) {
      const [id, name] = [String(next++), `${type}${copy}`];
      const containment = `${within}/${name}`;
      nodes[id] = { label: id, metadata: { type, name, id: copy, size, unit, paths: { containment } } };
      if (parent)
        edges.push(
          { source: parent, target: id, relation: "contains" },
          { source: id, target: parent, relation: "in" },
        );
      for (const child of inside) add(child, id, containment);
    }
  }
  add(some(1, "cluster", ...inside));
  return { graph: { directed: true, nodes, edges } };
}

export const graphOf = (...inside: Sketch[]) => JSON.stringify(jgfOf(...inside));

/** One rack of three nodes with twelve cores each. The nodes' ids are 2, 16 and 30. */
export const SMALL_CLUSTER = graphOf(some(1, "rack", some(3, "node", some(1, "socket", some(12, "core")))));

/** A subsystem of one vertex, attached to some of a cluster's. */
export function subsystemOf(metadata: object, ...holders: string[]) {
  const edges = holders.map((source) => ({ source, target: "sub1", relation: "contains" }));
  return JSON.stringify({
    graph: { nodes: { sub0: { metadata: { type: "root" } }, sub1: { metadata } }, edges },
  });
}

export function ask(count: number, type: string, ...children: Request[]): Request {
  return { type, count, requires: [], children };
}

/** A jobspec in the list form. */
export function jobspecOf(nodes: number, cores: number, command = ["true"]) {
  const slot = { type: "slot", count: 1, label: "task", with: [{ type: "core", count: cores }] };
  const tasks = [{ command, slot: "task", count: { per_slot: 1 } }];
  return JSON.stringify({ version: 1, resources: [{ type: "node", count: nodes, with: [slot] }], tasks });
}
