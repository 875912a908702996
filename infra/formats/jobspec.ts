// Jobspecs in Flux's list form (RFC 14 and 25) and in Rainbow's map form.
import { create } from "@bufbuild/protobuf";
import {
  type Jobspec,
  type Request,
  SLOT,
  type Task,
  totalOf,
  type Value,
  XOR_SLOT,
} from "../../domain/federation/jobspec.js";
import { JOBSPEC_FILE, specForAgents } from "../../domain/federation/pods.js";
import { invalid, quoted, Refusal } from "../../domain/refusal.js";
import { NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { OriginSchema } from "../../gen/muster/v1/spec_pb.js";
import { parseDocuments } from "./documents.js";
import { Fields, keyword, numberIn } from "./fields.js";
import type { Format } from "./format.js";
import { ResourceReader } from "./jobspec-resources.js";
import { asMapping, asText, childPath, isList, isMapping, type Tree } from "./kubernetes/tree.js";

export const MAX_JOBSPEC_BYTES = 256 * 1024;
const MAX_SECONDS = 2 ** 32 - 1;
const SECONDS_IN: Readonly<Record<string, number>> = { "": 1, s: 1, m: 60, h: 3_600, d: 86_400 };
const SETTINGS = ["duration", "cwd", "environment"] as const;
const FOR_SITES = ["constraints", "dependencies", "files"] as const;

type Settings = Pick<Task, "directory" | "environment" | "seconds">;

function secondsOf(text: string, path: string): number {
  const [, amount = "", unit = ""] = /^(.*?)\s*([smhd]?)$/s.exec(text.trim().slice(0, 64)) ?? [];
  const seconds = Math.ceil((numberIn(amount) ?? Number.NaN) * (SECONDS_IN[unit] ?? 1));
  if (seconds >= 0 && seconds <= MAX_SECONDS) return seconds;
  throw invalid(path, `${quoted(text)} is not a duration: write seconds, or a number with s, m, h or d`);
}

function entriesOf(tree: Tree | undefined, path: string): [string, Tree][] {
  return Object.entries(asMapping(tree ?? {}, path)).filter(([, value]) => value !== null);
}

function readSettings(fields: Fields<string>, base?: Settings): Settings {
  const [duration, path] = [fields.text("duration"), fields.at("environment")];
  // A null takes away what the job gives its tasks.
  const all = { ...base?.environment, ...asMapping(fields.get("environment") ?? {}, path) };
  const variables = entriesOf(all, path).map(([name, value]) => [name, asText(value, childPath(path, name))]);
  return {
    directory: fields.text("cwd") ?? base?.directory ?? "",
    environment: Object.fromEntries(variables),
    seconds: duration === undefined ? (base?.seconds ?? 0) : secondsOf(duration, fields.at("duration")),
  };
}

function readTask(
  tree: Tree,
  path: string,
  base: Settings,
  { labels, hasSlot, isMap }: { labels: ReadonlySet<string>; hasSlot: boolean; isMap: boolean },
): Task {
  const fields = new Fields(tree, path, ["command", "slot", "resources", "count", "replicas", "attributes"]);
  for (const key of ["slot", "resources"] as const) {
    const label = fields.get(key);
    // Flux does not look at a task's `slot`, and many of its own jobspecs name one that they lack.
    if (typeof label === "string" && !labels.has(label) && !(key === "slot" && hasSlot)) {
      throw invalid(
        fields.at(key),
        `${quoted(label)} is dangling: no resource has that ${key === "slot" ? "label" : "name"}`,
      );
    }
  }
  const script = fields.get("command");
  const command = typeof script === "string" ? ["sh", "-c", script] : fields.list("command", asText);
  const count = new Fields(fields.get("count"), fields.at("count"), ["per_slot", "per_resource", "total"]);
  const [perSlot, total] = [count.count("per_slot"), count.count("total") ?? fields.count("replicas")];
  const each =
    count.get("per_resource") &&
    new Fields(count.get("per_resource"), count.at("per_resource"), ["type", "count"]);
  const perResource = each
    ? { type: keyword(each.required("type")), count: each.count("count") ?? 1 }
    : undefined;
  const given = [perSlot, perResource?.count, total].filter((number) => number !== undefined);
  if (given.includes(0)) throw invalid(count.path, "must be at least 1");
  if (given.length > 1) throw invalid(count.path, "give only one of per_slot, per_resource and total");
  const settings = readSettings(
    new Fields(fields.get("attributes"), fields.at("attributes"), SETTINGS),
    base,
  );
  return {
    command,
    slot: fields.text("slot"),
    perSlot: isMap || given.length > 0 ? perSlot : 1,
    perResource,
    total,
    ...settings,
  };
}

function valueOfParameter(text: string): Value {
  return numberIn(text) ?? (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : text);
}

export function readJobspec(tree: Tree): Jobspec {
  const top = new Fields(tree, "", [
    "version",
    "name",
    "resources",
    "requires",
    "groups",
    "tasks",
    "task",
    "attributes",
  ]);
  const [reader, given = null] = [new ResourceReader(), top.get("resources")];
  const isMap = isMapping(given);
  const resources: Request[] = isMap
    ? reader.readNamed(given, "resources")
    : top.list("resources", (each, path) => reader.read(each, path)).flat();
  if (resources.length === 0) throw invalid("resources", "a jobspec must ask for at least one");

  const attributes = new Fields(top.get("attributes"), "attributes", ["system", "parameter", ...SETTINGS]);
  const system = new Fields(attributes.get("system"), attributes.at("system"), [
    "queue",
    "job",
    "shell",
    ...SETTINGS,
    ...FOR_SITES,
  ]);
  const settings = readSettings(system, readSettings(attributes));
  const key = top.get("task") ? "task" : "tasks";
  if (key === "task" && top.get("tasks")) throw invalid(key, "give task or tasks, not both");
  const hasSlot = totalOf(resources, SLOT) + totalOf(resources, XOR_SLOT) > 0;
  const [listed = [], read] = [
    top.get(key),
    (each: Tree, path: string) => readTask(each, path, settings, { labels: reader.labels, hasSlot, isMap }),
  ];
  const tasks = isList(listed) ? top.list(key, read) : [read(listed, key)];
  const parameters = entriesOf(attributes.get("parameter"), attributes.at("parameter")).flatMap(
    ([name, value]) => (typeof value === "object" ? [] : [[name, valueOfParameter(String(value))] as const]),
  );
  const shell = new Fields(system.get("shell"), system.at("shell"), ["options"]);
  const shellOptions = new Fields(shell.get("options"), shell.at("options"), ["per-resource"]);
  const name = top.text("name") ?? new Fields(system.get("job"), system.at("job"), ["name"]).text("name");
  return {
    ...{ resources, tasks, parameters: new Map(parameters) },
    name: name ?? tasks[0]?.command[0]?.split("/").at(-1)?.slice(0, 63) ?? "",
    queue: system.text("queue") ?? "",
    forSites: [
      ...top.filled("requires", "groups"),
      ...system.filled(...FOR_SITES),
      ...reader.ids,
      ...shellOptions.filled("per-resource"),
      ...[listed]
        .flat()
        .flatMap((each) =>
          new Fields(each, key, ["requires", "depends_on"]).filled("requires", "depends_on"),
        ),
    ],
  };
}

/** Reads the one YAML or JSON document in a field of a request. */
export function readField<Result>(text: string, field: string, read: (tree: Tree) => Result): Result {
  if (Buffer.byteLength(text) > MAX_JOBSPEC_BYTES)
    throw invalid(field, `is larger than ${MAX_JOBSPEC_BYTES / 1024} KiB`);
  const [document, other] = parseDocuments(text.replace(/\r\n?/g, "\n").replace(/^\ufeff+/gm, ""), field);
  if (!document || other) throw invalid(field, other ? "holds more than one document" : "is empty");
  try {
    return read(document.tree);
  } catch (error) {
    throw error instanceof Refusal
      ? new Refusal(error.code, error.problem, document.locate(error.path))
      : error;
  }
}

export function parseJobspec(text: string, field = "jobspec"): Jobspec {
  return readField(text, field, readJobspec);
}

export const jobspecFormat: Format = {
  claims: (keys) => !keys.has("jobs") && ["resources", "tasks", "task"].some((key) => keys.has(key)),
  read(document) {
    const jobspec = readJobspec(document);
    const spec = { ...specForAgents(jobspec), origin: create(OriginSchema, { door: JOBSPEC_FILE }) };
    const value = create(NewJobSchema, { queue: jobspec.queue, spec });
    const origin = (field: string): string =>
      field === ".queue"
        ? "attributes.system.queue"
        : field.includes("requests")
          ? "resources"
          : field && "tasks";
    return { jobs: [{ value, origin }] };
  },
};
