import { invalid, quoted } from "../../../domain/refusal.js";
import { JobSubmitRequestItemSchema } from "../../../gen/armada/job_pb.js";
import { QueueSchema } from "../../../gen/armada/queue_pb.js";
import { QueueSchema as OwnQueueSchema, type Queue } from "../../../gen/muster/v1/queue_pb.js";
import type { Format } from "../format.js";
import { foldKey } from "../kubernetes/json-layout.js";
import { fromGoJson } from "../kubernetes/json-read.js";
import { suggestion } from "../kubernetes/suggest.js";
import { asList, asText, childPath, type Mapping, type Tree } from "../kubernetes/tree.js";
import { toNewJob } from "./job.js";
import { armadaJobPath, armadaQueuePath } from "./paths.js";
import { toQueue } from "./queue.js";

const API_VERSION = "armadaproject.io/v1beta1";

/** Separates the named keys, however they are spelt, from the rest. */
function split(document: Mapping, names: readonly string[]): [Map<string, Tree>, Mapping] {
  const named = new Map<string, Tree>();
  const rest = Object.entries(document).filter(([key, value]) => {
    const name = names.find((each) => foldKey(each) === foldKey(key));
    if (name === undefined) return true;
    if (named.has(name)) throw invalid(name, "this key is given twice");
    named.set(name, value);
    return false;
  });
  return [named, Object.fromEntries(rest)];
}

function expectValue(named: ReadonlyMap<string, Tree>, key: string, expected: string): void {
  const value = asText(named.get(key) ?? expected, key);
  if (value.toLowerCase() === expected.toLowerCase()) return;
  throw invalid(
    key,
    `expected "${expected}", but found ${quoted(value)}; Muster reads Armada's job and queue files`,
  );
}

/** Muster's settings that Armada's queues lack. */
const OWN_QUEUE_KEYS = [
  "amountLimits",
  "userLimits",
  "defaultTimeSeconds",
  "maxTimeSeconds",
  "idleGpuSeconds",
];

function ownSettings(named: ReadonlyMap<string, Tree>): Partial<Queue> {
  const own = Object.fromEntries([...named].filter(([key]) => OWN_QUEUE_KEYS.includes(key)));
  const { amountLimits, userLimits, defaultTimeSeconds, maxTimeSeconds, idleGpuSeconds } = fromGoJson(
    OwnQueueSchema,
    own,
  );
  return {
    amountLimits,
    ...(userLimits && { userLimits }),
    defaultTimeSeconds,
    maxTimeSeconds,
    idleGpuSeconds,
  };
}

export const queueFormat: Format = {
  claims: (keys) =>
    !keys.has("jobs") && ["kind", "apiversion", "priorityfactor"].some((key) => keys.has(key)),
  read(document) {
    const [named, fields] = split(document, ["apiVersion", "kind", ...OWN_QUEUE_KEYS]);
    expectValue(named, "kind", "Queue");
    expectValue(named, "apiVersion", API_VERSION);
    const queue = fromGoJson(QueueSchema, fields);
    if (!queue.name) throw invalid("name", "a queue needs a name");
    if (!split(fields, ["priorityFactor"])[0].has("priorityFactor")) queue.priorityFactor = 1;
    return { queues: [{ value: { ...toQueue(queue), ...ownSettings(named) }, origin: armadaQueuePath }] };
  },
};

/** The last is the name that the list of jobs has in a REST request. */
const JOB_FILE_KEYS = ["queue", "jobSetId", "jobs", "jobRequestItems"];

export const jobFormat: Format = {
  claims: () => true,
  read(document) {
    const [named, rest] = split(document, JOB_FILE_KEYS);
    // Keys that start with "x-" or "." only hold anchors, as in Compose and GitLab files.
    const unknown = Object.keys(rest).find((key) => !/^(x-|\.)/.test(key));
    if (unknown !== undefined) {
      throw invalid(childPath("", unknown), `unknown key${suggestion(unknown, JOB_FILE_KEYS.slice(0, -1))}`);
    }
    const list = named.has("jobRequestItems") ? "jobRequestItems" : "jobs";
    if (list !== "jobs" && named.has("jobs")) throw invalid(list, "give jobs or jobRequestItems, not both");
    const trees = asList(named.get(list) ?? [], list);
    if (trees.length === 0) throw invalid(list, "a job file needs at least one job");
    const destination = { queue: nameOf(named, "queue"), jobSetId: nameOf(named, "jobSetId") };
    const jobs = trees.map((tree, index) => {
      const path = `${list}[${index}]`;
      const item = fromGoJson(JobSubmitRequestItemSchema, tree, path);
      return {
        value: toNewJob(item, destination, path),
        origin: (field: string) => armadaJobPath(item, path, field),
      };
    });
    return { jobs };
  },
};

/** A key with no value is more likely a template left unfilled than a wish for the default. */
function nameOf(named: ReadonlyMap<string, Tree>, key: string): string {
  if (!named.has(key)) return "";
  const name = asText(named.get(key) ?? "", key);
  if (name === "") throw invalid(key, 'the name is missing; give one, or leave the key out to use "default"');
  return name;
}
