import {
  CORE,
  NODE,
  type Request,
  type Requirement,
  SLOT,
  totalOf,
  XOR_SLOT,
} from "../../domain/federation/jobspec.js";
import { isVersion } from "../../domain/federation/requirements.js";
import { invalid, quoted } from "../../domain/refusal.js";
import { checkLine } from "../../domain/text.js";
import { Fields, keyword } from "./fields.js";
import { countOf } from "./jobspec-count.js";
import { childPath, type Mapping, type Tree } from "./kubernetes/tree.js";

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
  "id",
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

function slotOf(request: Request, count: number): Request {
  return { type: SLOT, count, requires: [], children: [request] };
}

/** Reads the resources of one jobspec, within shared limits. */
export class ResourceReader {
  /** What a task may name: the labels of slots, and the map form's keys. */
  readonly labels = new Set<string>();
  /** The paths of the ids that ask for particular resources. */
  readonly ids: string[] = [];
  #resources = 0;

  /** Gives nothing for a count of 0. `inSlot` is whether a slot around the resource makes it exclusive. */
  read(tree: Tree, path: string, level = 1, inSlot = false): Request[] {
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
    const isSlot = type === SLOT || type === XOR_SLOT;
    const given = fields.get("exclusive") === undefined ? undefined : fields.flag("exclusive");
    const within = isSlot ? (given ?? true) : inSlot;
    const children = fields.list("with", (child, at) => this.read(child, at, level + 1, within)).flat();
    if (isSlot && children.length === 0) throw invalid(fields.at("with"), "a slot must hold something");
    const [label, count, replicas] = [fields.text("label"), countOf(fields), fields.count("replicas")];
    if (label !== undefined) this.labels.add(label);
    if (fields.text("id")) this.ids.push(fields.at("id"));
    if (replicas === 0) throw invalid(fields.at("replicas"), "must be at least 1");
    if (count === 0 && (children.length > 0 || type === NODE || type === CORE))
      throw invalid(fields.at("count"), "must be at least 1");
    if (count === 0) return [];
    const exclusive = given ?? (type === NODE && (inSlot || (!!replicas && children.length === 0)));
    const request = { type, count, unit: fields.text("unit")?.trim(), label, exclusive, requires, children };
    return [replicas ? slotOf(request, replicas) : request];
  }

  /** If any entry is marked to be scheduled, the others are left out. */
  readNamed(entries: Mapping, path: string): Request[] {
    const all = Object.entries(entries).map(([name, tree]) => {
      const at = childPath(path, name);
      this.labels.add(name);
      // The map form has no word for a slot. An entry without `replicas` is one.
      const requests = this.read(tree, at).map((each) =>
        totalOf([each], SLOT) + totalOf([each], NODE) > 0 ? each : slotOf(each, 1),
      );
      return { requests, scheduled: new Fields(tree, at, KEYS).flag("schedule") };
    });
    const marked = all.filter(({ scheduled }) => scheduled);
    return (marked.length > 0 ? marked : all).flatMap(({ requests }) => requests);
  }
}
