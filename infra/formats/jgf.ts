// JSON Graph Format, as Rainbow writes it (a map of nodes) and as Flux does (a list).

import { invalid, quoted } from "../../domain/refusal.js";
import { keyword } from "./fields.js";
import { suggestion } from "./kubernetes/suggest.js";
import { isJsonMap, type Json, type JsonMap, parseStrictJson } from "./strict-json.js";

export const MAX_GRAPH_MEBIBYTES = 60;
const MAX_VERTICES = 250_000;
const CONTAINMENT = "containment";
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

/** The hierarchy that Flux says an edge is of. Its older files name that beside the relation. */
function hierarchyOf(edge: Json): string {
  const metadata = entry(edge, "metadata");
  const name = entry(metadata, "name");
  const named = isJsonMap(name) && !entry(name, CONTAINMENT) ? Object.keys(name)[0] : undefined;
  return keyword(String(named || entry(metadata, "subsystem") || CONTAINMENT));
}

/** Whether the edge's source contains its target. Flux may leave `relation` out, even of an edge that points up. */
function pointsDown(edge: Json, [source, target]: (JsonMap | undefined)[], path: string): boolean {
  const given = entry(edge, "relation") || entry(entry(entry(edge, "metadata"), "name"), CONTAINMENT);
  if (!given) {
    const [from, to] = [source, target].map((vertex) => entry(entry(vertex, "paths"), CONTAINMENT));
    return hierarchyOf(edge) === CONTAINMENT && !(to && String(from).startsWith(`${to}/`));
  }
  const relation = keyword(String(given));
  if (relation === CONTAINS || relation === "in") return relation === CONTAINS;
  const hint = suggestion(relation, [CONTAINS]);
  if (hint.endsWith("?")) throw invalid(path, `an edge has the relation ${quoted(relation)}${hint}`);
  return false;
}

/** `withoutOthers` leaves out any second hierarchy, such as power, with the vertices that only it has. */
export function parseJgf(text: string, path: string, { withoutOthers = false } = {}): Jgf {
  const document = parseStrictJson(text, path);
  const graph = entry(entry(document, "scheduling") ?? document, "graph");
  if (!isJsonMap(graph)) throw invalid(path, 'expected JSON Graph Format: an object with the key "graph"');
  const vertices = readVertices(entry(graph, "nodes"), path);
  const listed = entry(graph, "edges");
  const all = (Array.isArray(listed) ? listed : []).map((edge, index) => {
    const end = (key: string): string => idOf(entry(edge, key), `the ${key} of edges[${index}]`, path);
    const ends = [end("source"), end("target")] as const;
    const contains = pointsDown(
      edge,
      ends.map((id) => vertices.get(id)),
      path,
    );
    return { ends, contains, isOther: hierarchyOf(edge) !== CONTAINMENT };
  });
  if (!all.some(({ contains }) => contains)) throw invalid(path, 'the graph has no "contains" edges');
  // A graph of one hierarchy may call it anything.
  const hasMain = withoutOthers && all.some(({ contains, isOther }) => contains && !isOther);
  const edges = all.flatMap(({ ends, contains, isOther }) =>
    contains && !(hasMain && isOther) ? [ends] : [],
  );
  const contained = new Set(edges.flat());
  for (const { ends } of all.filter(({ isOther }) => hasMain && isOther)) {
    for (const id of ends) if (!contained.has(id)) vertices.delete(id);
  }
  return { vertices, edges };
}
