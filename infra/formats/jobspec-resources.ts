import { type Request, type Requirement, SLOT } from "../../domain/federation/jobspec.js";
import { isVersion } from "../../domain/federation/requirements.js";
import { invalid, quoted } from "../../domain/refusal.js";
import { checkLine } from "../../domain/text.js";
import { Fields, keyword } from "./fields.js";
import { childPath, isMapping, type Mapping, type Tree } from "./kubernetes/tree.js";

const MAX_LEVELS = 16;
const MAX_RESOURCES = 128;
const MAX_REQUIREMENTS = 128;
const KEYS = [
  "type",
  "count",
  "replicas",
  "with",
  "unit",
  "label",
  "exclusive",
  "requires",
  "schedule",
] as const;

function readRequirement(tree: Tree, path: string): Requirement {
  const fields = new Fields(tree, path, ["name", "field", "match", "min", "max"]);
  const [field, match, min, max] = (["field", "match", "min", "max"] as const).map((key) => fields.text(key));
  const hasTest = (match ?? min ?? max) !== undefined;
  if (hasTest !== (field !== undefined)) throw invalid(path, "a field goes together with match, min or max");
  const bad = [min, max].find((bound) => bound !== undefined && !isVersion(bound));
  if (bad !== undefined) throw invalid(path, `${quoted(bad)} is not a version, such as 1.4.2`);
  return { subsystem: fields.required("name"), field, match, min, max };
}

/** Reads the resources of one jobspec, within shared limits. */
export class ResourceReader {
  /** What a task may name: the labels of slots, and the map form's keys. */
  readonly labels = new Set<string>();
  #resources = 0;

  read(tree: Tree, path: string, level = 1): Request {
    if (level > MAX_LEVELS)
      throw invalid(path, `the resources are too deep: the limit is ${MAX_LEVELS} levels`);
    if (++this.#resources > MAX_RESOURCES)
      throw invalid(path, `a jobspec has at most ${MAX_RESOURCES} resources`);
    const fields = new Fields(tree, path, KEYS);
    const type = keyword(fields.required("type"));
    checkLine(type, fields.at("type"), 64);
    const requires = fields.list("requires", readRequirement);
    if (requires.length > MAX_REQUIREMENTS)
      throw invalid(fields.at("requires"), `the limit is ${MAX_REQUIREMENTS}`);
    const children = fields.list("with", (child, at) => this.read(child, at, level + 1));
    if (type === SLOT && children.length === 0)
      throw invalid(fields.at("with"), "a slot must hold something");
    this.labels.add(fields.text("label") ?? "");
    const unit = fields.text("unit")?.trim();
    const request = {
      type,
      count: countOf(fields),
      unit,
      exclusive: fields.flag("exclusive"),
      requires,
      children,
    };
    const replicas = fields.count("replicas");
    if (replicas === 0) throw invalid(fields.at("replicas"), "must be at least 1");
    return replicas ? { type: SLOT, count: replicas, requires: [], children: [request] } : request;
  }

  /** If any entry is marked to be scheduled, the others are left out. */
  readNamed(entries: Mapping, path: string): Request[] {
    const all = Object.entries(entries).map(([name, tree]) => {
      const at = childPath(path, name);
      this.labels.add(name);
      return { request: this.read(tree, at), scheduled: new Fields(tree, at, KEYS).flag("schedule") };
    });
    const marked = all.filter(({ scheduled }) => scheduled);
    return (marked.length > 0 ? marked : all).map(({ request }) => request);
  }
}

/** A range needs its least. Flux writes one as a mapping, or as text: `2-8`, `2+`, `[2-16:2:*]`. */
function countOf(fields: Fields<(typeof KEYS)[number]>): number {
  const [tree = null, path] = [fields.get("count"), fields.at("count")];
  const textRange =
    typeof tree === "string" ? /^\[?(\d+)(?:\+|-(\d+))(?::\d+(?::[+*^])?)?\]?$/.exec(tree) : null;
  const bounds = textRange ? { min: textRange[1] ?? "", max: textRange[2] ?? textRange[1] ?? "" } : tree;
  const range = isMapping(bounds)
    ? new Fields(bounds, path, ["min", "max", "operator", "operand"])
    : undefined;
  const count = range ? range.count("min") : (fields.count("count") ?? 1);
  if (count === undefined) throw invalid(path, "a range needs a min");
  if (count > (range?.count("max") ?? count)) throw invalid(path, "min is above max");
  if (count === 0) throw invalid(path, "must be at least 1");
  return count;
}
