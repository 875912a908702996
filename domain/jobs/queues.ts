import { create, equals, toJson } from "@bufbuild/protobuf";
import { type PriorityClass, type Queue, QueueSchema } from "../../gen/muster/v1/queue_pb.js";
import { type Caller, EVERYONE } from "../access/caller.js";
import { CLASS_PREFIX, RESERVE, requireAdmin, VERBS } from "../access/permissions.js";
import { parseResources } from "../capacity/resources.js";
import { type Decision, type Draft, record } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkName, plural } from "../text.js";
import { isArriving } from "./claims.js";
import { queueEvent } from "./events.js";
import { checkTimeLimit } from "./limits.js";
import type { Jobs, QueueState } from "./state.js";

export const DEFAULT_QUEUE = "default";

export function noSuchQueue(name: string, path = ""): Refusal {
  return new Refusal("not-found", `queue ${quoted(name)} does not exist`, path);
}

export function requireQueue(jobs: Jobs, name: string): QueueState {
  const queue = jobs.queues.get(name);
  if (!queue) throw noSuchQueue(name);
  return queue;
}

function checkFractions(fractions: Readonly<Record<string, number>>, path: string): void {
  for (const [name, fraction] of Object.entries(fractions)) {
    checkName(name, path);
    if (!(fraction >= 0 && fraction <= 1)) {
      throw invalid(`${path}.${name}`, `${fraction} is not a fraction of all capacity, from 0 to 1`);
    }
  }
}

function checkQueue({ classes }: Jobs, queue: Queue, path: string): void {
  checkName(queue.name, `${path}.name`);
  if (!(queue.priorityFactor >= 1 && Number.isFinite(queue.priorityFactor))) {
    throw invalid(`${path}.priorityFactor`, `must be at least 1, not ${queue.priorityFactor}`);
  }
  checkFractions(queue.resourceLimits, `${path}.resourceLimits`);
  parseResources(queue.amountLimits, `${path}.amountLimits`);
  const classLimits = Object.entries(queue.classLimits).map(
    ([name, each]) => [`classLimits.${name}`, each] as const,
  );
  for (const [field, limits] of [...classLimits, ["userLimits", queue.userLimits] as const]) {
    checkFractions(limits?.fractions ?? {}, `${path}.${field}`);
    parseResources(limits?.amounts ?? {}, `${path}.${field}`);
  }
  if (queue.defaultTimeSeconds > 0)
    checkTimeLimit(queue, queue.defaultTimeSeconds, `${path}.defaultTimeSeconds`);
  for (const [key, value] of Object.entries(queue.labels)) {
    if (key === "" || value === "") throw invalid(`${path}.labels`, "a label needs both a key and a value");
  }
  for (const [index, { subjects, verbs }] of queue.permissions.entries()) {
    const at = `${path}.permissions[${index}]`;
    const subject = subjects.find(({ kind, name }) => (kind !== "User" && kind !== "Group") || name === "");
    if (subject) {
      throw invalid(
        `${at}.subjects`,
        `each needs a name and the kind User or Group, not ${quoted(subject.kind)}`,
      );
    }
    const known = [...VERBS, RESERVE, ...[...classes.keys()].map((name) => CLASS_PREFIX + name)];
    const verb = verbs.find((each) => !known.includes(each));
    if (verb !== undefined) throw invalid(`${at}.verbs`, `${quoted(verb)} is not one of ${known.join(", ")}`);
  }
}

/** Creates the queue, or replaces it. A new queue that names no user as its owner gets the caller. */
export function putQueue(jobs: Jobs, caller: Caller, queue: Queue, path: string): Draft[] {
  requireAdmin(caller, "create or change a queue");
  checkQueue(jobs, queue, path);
  const existing = jobs.queues.get(queue.name)?.config;
  if (existing)
    return equals(QueueSchema, existing, queue) ? [] : [queueEvent({ case: "queueUpdated", value: queue })];
  const userOwners = queue.userOwners.length > 0 ? queue.userOwners : [caller.user];
  return [queueEvent({ case: "queueCreated", value: { ...queue, userOwners } })];
}

/** The settings that would change. */
function differences(existing: Queue, given: Queue): string[] {
  return QueueSchema.fields
    .filter(
      ({ localName }) =>
        !equals(QueueSchema, existing, { ...existing, [localName]: Reflect.get(given, localName) }),
    )
    .map(({ localName }) => localName);
}

/** For a dry run that `submitQueues` has let pass: what it would do to the queue, as lines. */
export function queueChanges(jobs: Jobs, queue: Queue, replace: boolean): string[] {
  const [existing, title] = [jobs.queues.get(queue.name)?.config, `Queue ${quoted(queue.name)} would`];
  if (!existing) return [`${title} be created.`];
  const changed = replace ? differences(existing, queue) : [];
  if (changed.length === 0) return [`${title} stay as it is.`];
  const setting = (from: Queue, name: string): string =>
    JSON.stringify(Reflect.get(Object(toJson(QueueSchema, from)), name)) ?? "unset";
  return [
    `${title} change:`,
    ...changed.map((name) => `  ${name}: ${setting(existing, name)} -> ${setting(queue, name)}`),
  ];
}

/** The queues that come with a submission. One that exists stays as it is, unless `replace`. */
export function submitQueues(
  jobs: Jobs,
  caller: Caller,
  queues: readonly Queue[],
  replace: boolean,
): Draft[] {
  const names = new Set<string>();
  return queues.flatMap((queue, index) => {
    const [path, name] = [`queues[${index}]`, quoted(queue.name)];
    if (names.has(queue.name)) throw invalid(`${path}.name`, `queue ${name} appears twice`);
    names.add(queue.name);
    const events = putQueue(jobs, caller, queue, path);
    const existing = jobs.queues.get(queue.name)?.config;
    if (!existing || replace) return events;
    // A queue that names no owner was given one when it was created.
    const keepsOwner = queue.userOwners.length === 0 && existing.userOwners.length === 1;
    const changed = differences(existing, keepsOwner ? { ...queue, userOwners: existing.userOwners } : queue);
    if (changed.length === 0) return [];
    const problem = `queue ${name} exists, and differs in ${changed.join(", ")}. To overwrite all of its settings, add --replace`;
    throw new Refusal("already-exists", problem, `${path}.name`);
  });
}

export function createQueue(jobs: Jobs, caller: Caller, queue: Queue): Decision<void> {
  const events = putQueue(jobs, caller, queue, "queue");
  if (jobs.queues.has(queue.name))
    throw new Refusal("already-exists", `queue ${quoted(queue.name)} already exists`);
  return record(events);
}

export function updateQueue(jobs: Jobs, caller: Caller, queue: Queue, previous?: Queue): Decision<void> {
  const events = putQueue(jobs, caller, queue, "queue");
  const { config } = requireQueue(jobs, queue.name);
  if (previous && events.length > 0 && !equals(QueueSchema, config, previous))
    throw new Refusal("wrong-state", `queue ${quoted(queue.name)} has changed since it was read`);
  return record(events);
}

export function cordonQueue(jobs: Jobs, caller: Caller, name: string, cordoned: boolean): Decision<void> {
  requireAdmin(caller, "cordon or uncordon a queue");
  return updateQueue(jobs, caller, { ...requireQueue(jobs, name).config, cordoned });
}

/** The result says whether the queue existed. */
export function deleteQueue(jobs: Jobs, caller: Caller, name: string): Decision<boolean> {
  requireAdmin(caller, "delete a queue");
  const queue = jobs.queues.get(name);
  if (!queue) return { events: [], result: false };
  const unfinished = [...queue.sets.values()].reduce((sum, set) => sum + set.jobs.size, 0);
  if (unfinished > 0) {
    throw new Refusal("wrong-state", `queue ${quoted(name)} has ${plural(unfinished, "unfinished job")}`);
  }
  if (isArriving(jobs, { queue: name }))
    throw new Refusal("wrong-state", `queue ${quoted(name)} is taking in the jobs of a large request`);
  if (queue.held.size > 0) throw new Refusal("wrong-state", `queue ${quoted(name)} still holds capacity`);
  return { events: [queueEvent({ case: "queueDeleted", value: { name } })], result: true };
}

export function setPriorityClass(caller: Caller, priorityClass: PriorityClass): Decision<void> {
  requireAdmin(caller, "set a priority class");
  checkName(priorityClass.name, "priorityClass.name");
  return record([queueEvent({ case: "priorityClassSet", value: priorityClass })]);
}

/** The first events of a new log. */
export function foundingEvents(): Draft[] {
  return [
    queueEvent({
      case: "queueCreated",
      value: create(QueueSchema, {
        name: DEFAULT_QUEUE,
        priorityFactor: 1,
        permissions: [{ subjects: [{ kind: "Group", name: EVERYONE }], verbs: ["submit"] }],
      }),
    }),
  ];
}
