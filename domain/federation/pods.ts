// A jobspec as pods for Muster's agents: one for each node that it asks for, or else for each slot.
import { create } from "@bufbuild/protobuf";
import { type JobSpec, JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import { CPU, formatResources, GPU, MEMORY, type Tally } from "../capacity/resources.js";
import { invalid, quoted } from "../refusal.js";
import { CORE, type Jobspec, NODE, type Request, SLOT, type Task, totalOf, XOR_SLOT } from "./jobspec.js";
import { bytesIn } from "./units.js";

const MAX_PODS = 4_096;
const MAX_TASKS = 16_384;
const MAX_TASKS_PER_POD = 64;
/** Each task carries the command and the environment. */
const MAX_CHARACTERS = 16 * 2 ** 20;
/** Agents do not know these parts of a node, or these groups of nodes, so they only multiply what they hold. */
const PARTS = ["socket", "numanode"];
const GROUPS = ["cluster", "rack"];
const GROUPINGS = [SLOT, ...PARTS, ...GROUPS];
/** The `origin.door` of a job that was submitted as a jobspec file. */
export const JOBSPEC_FILE = "jobspec";
const RESOURCE_NAMES = new Map([
  [CORE, CPU],
  ["gpu", GPU],
]);

function checkPlain({ type, count, requires, exclusive, children }: Request): void {
  if (requires[0]) {
    throw invalid(
      "resources",
      `${quoted(type)} requires subsystem ${quoted(requires[0].subsystem)}, and agents have none`,
    );
  }
  const refuse = (why: string): never => {
    throw invalid("resources", `agents cannot give ${count} ${quoted(type)}: ${why}`);
  };
  if (type === XOR_SLOT) refuse("they do not choose between slots");
  if (GROUPINGS.includes(type) && children.length === 0) refuse("say which nodes or cores it must hold");
  if (GROUPS.includes(type) && exclusive) refuse("only a node can be exclusive");
  if (type === "cluster" && count > 1) refuse("a job runs in one cluster");
  if (![...GROUPINGS, NODE].includes(type) && children.length > 0) refuse("they know of nothing inside one");
  children.forEach(checkPlain);
}

function addRequests(tally: Tally, requests: readonly Request[], times: bigint): Tally {
  for (const { type, count, unit = "", children } of requests) {
    const all = times * BigInt(count);
    addRequests(tally, children, all);
    if (GROUPINGS.includes(type)) continue;
    const scale = bytesIn(unit);
    if (!scale && type === MEMORY) throw invalid("resources", "memory needs a unit, such as GB or MiB");
    const name = RESOURCE_NAMES.get(type) ?? type;
    tally.set(name, (tally.get(name) ?? 0n) + all * BigInt(scale ?? 1) * 1000n);
  }
  return tally;
}

/** How many of the type there are, and one of them. */
function descend(requests: readonly Request[], type: string): { count: number; one: Request } {
  const [only, other] = requests;
  if (!only || other)
    throw invalid("resources", `on agents, all resources must be inside one kind of ${type}`);
  // In `slot > slot > core`, the inner one is a task's.
  const isLast = only.type === type && !(only.children.length === 1 && only.children[0]?.type === type);
  const below = isLast ? { count: 1, one: only } : descend(only.children, type);
  return { count: only.count * below.count, one: below.one };
}

/** Each kind of slot, innermost first, with the number of its copies in the whole job. */
function slotsIn(requests: readonly Request[], times = 1): Request[] {
  return requests.flatMap((request) => {
    const count = times * request.count;
    return [...slotsIn(request.children, count), ...(request.type === SLOT ? [{ ...request, count }] : [])];
  });
}

function countTasks(task: Task, resources: readonly Request[], pods: number): number {
  if (task.total) return task.total;
  const all = slotsIn(resources);
  const innermost = all.filter(({ children }) => totalOf(children, SLOT) === 0);
  const named = all.filter(({ label }) => label !== undefined && label === task.slot);
  if (named.length === 0 && innermost.length > 1)
    throw invalid("tasks[0].slot", "must be the label of one of the slots");
  const slots = named.length > 0 ? named : innermost;
  if (task.perResource) {
    const { type, count } = task.perResource;
    const found = totalOf(slots.length > 0 ? slots : resources, type);
    if (found === 0) throw invalid("tasks[0].count", `the task's slot holds no ${quoted(type)}`);
    return found * count;
  }
  const copies = slots.reduce((sum, { count }) => sum + count, 0) || pods;
  return task.perSlot ? copies * task.perSlot : Math.max(copies, pods);
}

export function specForAgents({ name, resources, tasks, forSites }: Jobspec): JobSpec {
  if (forSites?.[0])
    throw invalid(forSites[0], "agents cannot honour this; remove it, or send the job to a site");
  const [task, other] = tasks;
  if (!task || other)
    throw invalid("tasks", `agents run a jobspec with one task, and this has ${tasks.length}`);
  if (task.command.length === 0) throw invalid("tasks[0].command", "is required");
  resources.forEach(checkPlain);
  const unit = [NODE, SLOT].find((type) => totalOf(resources, type) > 0);
  const { count, one } = unit ? descend(resources, unit) : { count: 1, one: undefined };
  const inside = one?.children ?? resources;
  if (totalOf(inside, NODE) > 0) throw invalid("resources", "on agents, no node is inside another");
  const total = countTasks(task, resources, count);
  if (count > MAX_PODS)
    throw invalid("resources", `${count} ${unit}s are too many; the limit is ${MAX_PODS}`);
  if (total < count)
    throw invalid("tasks[0].count", `${total} in all leaves some of the ${count} ${unit}s without a task`);
  const size = JSON.stringify(task).length;
  const limit = Math.min(MAX_TASKS, count * MAX_TASKS_PER_POD, Math.floor(MAX_CHARACTERS / size));
  if (total > limit)
    throw invalid("tasks[0].count", `${total} in all are too many; the limit for this jobspec is ${limit}`);

  const requests = { [CPU]: "1", ...formatResources(addRequests(new Map(), inside, 1n)) };
  const exclusive = unit === NODE && one?.exclusive;
  const pods = Array.from({ length: count }, (_, pod) => {
    const [first, end] = [Math.ceil((pod * total) / count), Math.ceil(((pod + 1) * total) / count)];
    const containers = Array.from({ length: end - first }, (_, local) => {
      const ranks = {
        MUSTER_TASK_RANK: first + local,
        MUSTER_TASK_LOCAL_RANK: local,
        MUSTER_TASK_COUNT: total,
      };
      const env = Object.entries({ ...task.environment, ...ranks }).map(([name, value]) => ({
        name,
        value: `${value}`,
      }));
      return { name: `task-${local}`, command: [...task.command], workingDir: task.directory, env };
    });
    return {
      containers,
      requests,
      exclusive,
      failFast: containers.length > 1,
      deadlineSeconds: task.seconds,
    };
  });
  return create(JobSpecSchema, { name, pods, spread: unit === NODE && count > 1 });
}
