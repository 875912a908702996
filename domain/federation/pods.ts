// A jobspec as pods for Muster's agents: one for each node that it asks for, or else for each slot.
import { create } from "@bufbuild/protobuf";
import { type JobSpec, JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import { CPU, formatResources, GPU, MEMORY, type Tally } from "../capacity/resources.js";
import { invalid, quoted } from "../refusal.js";
import { type Jobspec, NODE, type Request, SLOT, totalOf } from "./jobspec.js";
import { bytesIn } from "./units.js";

const MAX_PODS = 4_096;
const MAX_TASKS = 16_384;
const MAX_TASKS_PER_POD = 64;
/** Each task carries the command and the environment. */
const MAX_CHARACTERS = 16 * 2 ** 20;
const GROUPINGS = [SLOT, "socket", "numanode"];
const RESOURCE_NAMES = new Map([
  ["core", CPU],
  ["gpu", GPU],
]);

function checkPlain({ type, requires, exclusive, children }: Request): void {
  if (requires[0]) {
    throw invalid(
      "resources",
      `${quoted(type)} requires subsystem ${quoted(requires[0].subsystem)}, and agents have none`,
    );
  }
  if (exclusive && type === NODE)
    throw invalid("resources", "agents give no exclusive nodes; ask for all of a node's cores");
  children.forEach(checkPlain);
}

function addRequests(tally: Tally, requests: readonly Request[], times: bigint): Tally {
  for (const { type, count, unit = "", children } of requests) {
    const all = times * BigInt(count);
    addRequests(tally, children, all);
    if (GROUPINGS.includes(type) && children.length > 0) continue;
    const scale = bytesIn(unit);
    if (!scale && type === MEMORY) throw invalid("resources", "memory needs a unit, such as GB or MiB");
    const name = RESOURCE_NAMES.get(type) ?? type;
    tally.set(name, (tally.get(name) ?? 0n) + all * BigInt(scale ?? 1) * 1000n);
  }
  return tally;
}

/** How many of the type there are, and what each holds. */
function descend(requests: readonly Request[], type: string): { count: number; inside: readonly Request[] } {
  const [only, other] = requests;
  if (!only || other)
    throw invalid("resources", `on agents, all resources must be inside one kind of ${type}`);
  const below = only.type === type ? { count: 1, inside: only.children } : descend(only.children, type);
  return { count: only.count * below.count, inside: below.inside };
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
  const { count, inside } = unit ? descend(resources, unit) : { count: 1, inside: resources };
  const slots = totalOf(resources, SLOT) || count;
  const total = task.total ?? (task.perSlot ? slots * task.perSlot : Math.max(slots, count));
  if (count > MAX_PODS)
    throw invalid("resources", `${count} ${unit}s are too many; the limit is ${MAX_PODS}`);
  if (total < count)
    throw invalid("tasks[0].count", `${total} in all leaves some of the ${count} ${unit}s without a task`);
  const size = JSON.stringify(task).length;
  const limit = Math.min(MAX_TASKS, count * MAX_TASKS_PER_POD, Math.floor(MAX_CHARACTERS / size));
  if (total > limit)
    throw invalid("tasks[0].count", `${total} in all are too many; the limit for this jobspec is ${limit}`);

  const requests = { [CPU]: "1", ...formatResources(addRequests(new Map(), inside, 1n)) };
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
    return { containers, requests, deadlineSeconds: task.seconds };
  });
  return create(JobSpecSchema, { name, pods, spread: unit === NODE && count > 1 });
}
