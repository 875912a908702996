// JSON Graph Format, as Rainbow writes it (a map of nodes) and as Flux does (a list).

import { invalid, quoted } from "../../domain/refusal.js";
import { keyword } from "./fields.js";
import { suggestion } from "./kubernetes/suggest.js";
import { isJsonMap, type Json, type JsonMap, parseStrictJson } from "./strict-json.js";

export const MAX_GRAPH_MEBIBYTES = 60;
const MAX_VERTICES = 250_000;
const CONTAINS = "contains";

export interface Jgf {
  /** Each vertex's metadata, by id. */
  readonly vertices: ReadonlyMap<string, JsonMap>;
  /** The edges that mean "contains". Their ends may be missing from `vertices`. */
  readonly edges: readonly (readonly [source: string, target: string])[];
}

/** The value of a lower-case key, in whatever case the file has it. */
export function entry(map: Json | undefined, key: string): Json | undefined {
  if (!isJsonMap(map)) return undefined;
  return map[key] ?? map[Object.keys(map).find((each) => each.toLowerCase() === key) ?? key] ?? undefined;
}

function idOf(value: Json | undefined, what: string, path: string): string {
  if (typeof value === "number" || (typeof value === "string" && value !== "")) return String(value);
  throw invalid(path, `${what} is missing`);
}

function readVertices(nodes: Json | undefined, path: string): Map<string, JsonMap> {
  const listed = Array.isArray(nodes)
    ? nodes.map((node, index): [string, Json] => [
        idOf(entry(node, "id"), `the id of nodes[${index}]`, path),
        node,
      ])
    : Object.entries(isJsonMap(nodes) ? nodes : {});
  if (listed.length === 0) throw invalid(path, "the graph has no nodes");
  if (listed.length > MAX_VERTICES)
    throw invalid(path, `${listed.length} vertices are too many; the limit is ${MAX_VERTICES}`);
  const vertices = new Map<string, JsonMap>();
  for (const [id, node] of listed) {
    const metadata = entry(node, "metadata") ?? {};
    if (!isJsonMap(node) || !isJsonMap(metadata))
      throw invalid(path, `vertex ${quoted(id)} or its metadata is not an object`);
    if (entry(node, "type") !== undefined && entry(metadata, "type") === undefined) {
      throw invalid(path, `vertex ${quoted(id)} has its type outside its metadata`);
    }
    if (vertices.has(id)) throw invalid(path, `two vertices have the id ${quoted(id)}`);
    vertices.set(id, metadata);
  }
  return vertices;
}

/** Flux leaves `relation` out, and says in the metadata which subsystem an edge is of and which way it points. */
function isContainment(edge: Json, path: string): boolean {
  const metadata = entry(edge, "metadata");
  const [name, subsystem] = [entry(metadata, "name"), entry(metadata, "subsystem") ?? "containment"];
  const implied = isJsonMap(name) ? entry(name, "containment") : subsystem === "containment" && CONTAINS;
  const relation = keyword(String(entry(edge, "relation") || implied));
  if (relation === CONTAINS || relation === "in") return relation === CONTAINS;
  const hint = suggestion(relation, [CONTAINS]);
  if (hint.endsWith("?")) throw invalid(path, `an edge has the relation ${quoted(relation)}${hint}`);
  return false;
}

export function parseJgf(text: string, path: string): Jgf {
  const document = parseStrictJson(text, path);
  const graph = entry(entry(document, "scheduling") ?? document, "graph");
  if (!isJsonMap(graph)) throw invalid(path, 'expected JSON Graph Format: an object with the key "graph"');
  const vertices = readVertices(entry(graph, "nodes"), path);
  const listed = entry(graph, "edges");
  const edges = (Array.isArray(listed) ? listed : []).flatMap((edge, index) => {
    const end = (key: string): string => idOf(entry(edge, key), `the ${key} of edges[${index}]`, path);
    return isContainment(edge, path) ? [[end("source"), end("target")] as const] : [];
  });
  if (edges.length === 0) throw invalid(path, 'the graph has no "contains" edges');
  return { vertices, edges };
}
