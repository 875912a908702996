import { create } from "@bufbuild/protobuf";
import type { SubsystemGraph } from "../../domain/federation/clusters.js";
import { bytesIn, convert } from "../../domain/federation/units.js";
import { invalid, quoted } from "../../domain/refusal.js";
import { encode } from "../../domain/wire/encode.js";
import { type ResourceGraph, ResourceGraphSchema } from "../../gen/muster/v1/federation_pb.js";
import { keyword } from "./fields.js";
import { entry, type Jgf, parseJgf } from "./jgf.js";
import type { JsonMap } from "./strict-json.js";

const MAX_LEVELS = 32;
const MAX_TYPES = 256;
const MAX_WORD_LENGTH = 64;
const MAX_ATTACHMENTS = 1_000_000;

function dangling(source: string, target: string, missing: string, path: string): Error {
  const edge = `the edge from ${quoted(source)} to ${quoted(target)}`;
  return invalid(path, `${edge} is dangling: there is no vertex ${quoted(missing)}`);
}

/** The vertices, each after all that contain it. Edges from outside the graph are passed over. */
function inOrder(
  { vertices, edges }: Jgf,
  path: string,
): { order: string[]; parents: Map<string, Set<string>> } {
  const parents = new Map<string, Set<string>>();
  const children = new Map<string, string[]>();
  for (const [source, target] of edges) {
    if (!vertices.has(source) || parents.get(target)?.has(source)) continue;
    parents.set(target, (parents.get(target) ?? new Set<string>()).add(source));
    if (!children.get(source)?.push(target)) children.set(source, [target]);
  }
  const levels = new Map(
    [...vertices.keys()].flatMap((id) => (parents.has(id) ? [] : [[id, 1] as const])) as [string, number][],
  );
  const arrived = new Map<string, number>();
  // The map grows while it is read.
  for (const [id, level] of levels) {
    if (level > MAX_LEVELS)
      throw invalid(path, `the graph is too deep: vertex ${quoted(id)} is below level ${MAX_LEVELS}`);
    for (const child of children.get(id) ?? []) {
      arrived.set(child, (arrived.get(child) ?? 0) + 1);
      if (arrived.get(child) === parents.get(child)?.size) levels.set(child, level + 1);
    }
  }
  const stuck = (ids: Iterable<string> = []): string | undefined => [...ids].find((id) => !levels.has(id));
  const seen = new Set<string>();
  for (let id = stuck(vertices.keys()); id !== undefined; id = stuck(parents.get(id))) {
    if (seen.has(id)) throw invalid(path, `the graph has a cycle: vertex ${quoted(id)} contains itself`);
    seen.add(id);
  }
  return { order: [...levels.keys()], parents };
}

function describeVertex(id: string, metadata: JsonMap | undefined, path: string) {
  const word = (key: string): string => {
    const value = entry(metadata, key) ?? "";
    if (typeof value === "string" && value.length <= MAX_WORD_LENGTH) return value.trim();
    throw invalid(
      path,
      `the ${key} of vertex ${quoted(id)} must be text of at most ${MAX_WORD_LENGTH} characters`,
    );
  };
  const given = entry(metadata, "size") ?? 1;
  const size = typeof given === "string" && /^\d+$/.test(given) ? Number(given) : given;
  if (typeof size !== "number" || !Number.isSafeInteger(size) || size < 0) {
    throw invalid(
      path,
      `the size of vertex ${quoted(id)} is ${quoted(JSON.stringify(given))}, not a whole number`,
    );
  }
  return { id, type: keyword(word("type")) || "resource", unit: word("unit"), size };
}

export function readResourceGraph(text: string, path: string): ResourceGraph {
  const jgf = parseJgf(text, path, { withoutOthers: true });
  for (const [source, target] of jgf.edges) {
    const missing = [source, target].find((id) => !jgf.vertices.has(id));
    if (missing !== undefined) throw dangling(source, target, missing, path);
  }
  const { order, parents } = inOrder(jgf, path);
  const [root = "", second = ""] = order;
  if (!parents.has(second)) {
    throw invalid(
      path,
      `the graph has more than one root: nothing contains ${quoted(root)} or ${quoted(second)}`,
    );
  }
  const described = order.map((id) => describeVertex(id, jgf.vertices.get(id), path));
  // Each type is counted in the smallest unit that its vertices give.
  const units = new Map<string, string>();
  for (const { type, unit } of described) {
    const known = units.get(type);
    if (!known || (bytesIn(unit) ?? Number.NaN) < (bytesIn(known) ?? 0)) units.set(type, unit);
  }
  if (units.size > MAX_TYPES)
    throw invalid(path, `${units.size} types are too many; the limit is ${MAX_TYPES}`);
  const indexes = new Map(order.map((id, index) => [id, index]));
  const vertices = described.map(({ id, type, unit, size }) => {
    const [parent, other] = parents.get(id) ?? [];
    if (other !== undefined) {
      throw invalid(
        path,
        `vertex ${quoted(id)} is contained by both ${quoted(parent ?? "")} and ${quoted(other)}`,
      );
    }
    const common = units.get(type) ?? "";
    const amount = Math.floor(convert(size, unit, common) ?? Number.NaN);
    if (!Number.isSafeInteger(amount)) {
      throw invalid(
        path,
        `vertex ${quoted(id)} is in ${quoted(unit)}, which cannot be counted in ${quoted(common)} like its type`,
      );
    }
    return { id, type, parent: parent === undefined ? undefined : indexes.get(parent), size: BigInt(amount) };
  });
  return create(ResourceGraphSchema, {
    vertices,
    units: Object.fromEntries([...units].filter(([, unit]) => unit)),
  });
}

/** For another thread, from which bytes come back for far less than a message. */
export function encodedResourceGraph(text: string, path: string): Uint8Array {
  return encode(ResourceGraphSchema, readResourceGraph(text, path));
}

/** A vertex is attached to the cluster's vertices that contain it, directly or through others of the subsystem. */
export function readSubsystemGraph(text: string, path: string): SubsystemGraph {
  const jgf = parseJgf(text, path);
  const holders = new Map([...jgf.vertices.keys()].map((id) => [id, new Set<string>()]));
  for (const [source, target] of jgf.edges) {
    if (!holders.has(target)) throw dangling(source, target, target, path);
    if (!holders.has(source)) holders.get(target)?.add(source);
  }
  const { order, parents } = inOrder(jgf, path);
  let links = 0;
  const vertices = order.flatMap((id) => {
    const own = holders.get(id) ?? new Set<string>();
    for (const parent of parents.get(id) ?? []) {
      links += holders.get(parent)?.size ?? 0;
      if (links > MAX_ATTACHMENTS)
        throw invalid(path, `the subsystem has more than ${MAX_ATTACHMENTS} attachments`);
      for (const holder of holders.get(parent) ?? []) own.add(holder);
    }
    const scalars = Object.entries(jgf.vertices.get(id) ?? {}).filter(
      ([, value]) => typeof value !== "object",
    );
    const fields = Object.fromEntries(scalars.map(([key, value]) => [key, String(value)]));
    return own.size > 0 ? { fields, holders: own } : [];
  });
  if (vertices.length > 0) return { path, vertices };
  throw invalid(
    path,
    "no edge leads from the cluster to the subsystem, whose ids must differ from the cluster's",
  );
}
