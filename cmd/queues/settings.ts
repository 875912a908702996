import { create } from "@bufbuild/protobuf";
import { MEMORY } from "../../domain/capacity/resources.js";
import {
  type Queue,
  type QueuePermission,
  QueuePermissionSchema,
  type ResourceLimits,
  ResourceLimitsSchema,
} from "../../gen/muster/v1/queue_pb.js";
import { clientCommand } from "../support/options/client.js";
import {
  collectList,
  collectPairs,
  pairsOf,
  parseDuration,
  parseMemory,
  parseName,
  parseNumber,
  parseQuantityText,
  refuse,
} from "../support/options/parsers.js";

export const CLEARABLE = [
  "owners",
  "group-owners",
  "limits",
  "user-limits",
  "default-time",
  "max-time",
  "idle-gpu-time",
  "grants",
  "labels",
] as const;

export interface QueueSettings {
  readonly priorityFactor?: number;
  readonly owner?: string[];
  readonly groupOwner?: string[];
  readonly limit?: Bounds;
  readonly userLimit?: Bounds;
  /** Seconds. */
  readonly defaultTime?: number;
  readonly maxTime?: number;
  readonly idleGpuTime?: number;
  readonly grant?: QueuePermission[];
  readonly label?: Record<string, string>;
  readonly clear?: readonly (typeof CLEARABLE)[number][];
}

/** A number is a fraction of all capacity, and a text is an amount. */
type Bounds = Record<string, number | string>;

function parseBound(text: string): number | string {
  if (!text.endsWith("%") && !/^0?\.\d+$/.test(text)) return parseQuantityText(text);
  const fraction = text.endsWith("%") ? parseNumber(text.slice(0, -1)) / 100 : parseNumber(text);
  return fraction >= 0 && fraction <= 1 ? fraction : refuse("a share of all capacity is from 0% to 100%");
}

function collectBounds(text: string, earlier?: Bounds): Bounds {
  const bounds = pairsOf(parseBound)(text, earlier);
  const memory = bounds[MEMORY];
  if (typeof memory === "string" && memory !== "0") parseMemory(memory);
  return bounds;
}

/** A new bound on a resource replaces the old, of either sort. */
function withBounds(old: Partial<ResourceLimits> = {}, bounds: Bounds = {}): ResourceLimits {
  const isKept = ([name]: [string, unknown]): boolean => !Object.hasOwn(bounds, name);
  const fractions = Object.entries(old.fractions ?? {}).filter(isKept);
  const amounts = Object.entries(old.amounts ?? {}).filter(isKept);
  for (const [name, bound] of Object.entries(bounds))
    if (typeof bound === "number") fractions.push([name, bound]);
    else amounts.push([name, bound]);
  return create(ResourceLimitsSchema, {
    fractions: Object.fromEntries(fractions),
    amounts: Object.fromEntries(amounts),
  });
}

const parseSeconds = (text: string): number => Math.ceil(parseDuration(text) / 1000);

function collectGrants(text: string, earlier: QueuePermission[] = []): QueuePermission[] {
  const [, kind, name, verbs] = /^(user|group):(.+)=([^=]+)$/i.exec(text) ?? [];
  if (!kind || !name || !verbs)
    refuse("write user:NAME=VERBS or group:NAME=VERBS, such as group:ml=submit,watch");
  const subjects = [{ kind: kind.toLowerCase() === "user" ? "User" : "Group", name }];
  return [...earlier, create(QueuePermissionSchema, { subjects, verbs: collectList(verbs) })];
}

/** A command that takes a queue's name and settings. */
export function settingsCommand(name: string) {
  return clientCommand(name)
    .argument("<name>", "the queue", parseName)
    .option("--priority-factor <number>", "at least 1; the queue's weight is 1 / this", parseNumber)
    .option("--owner <users>", "users who may submit to it, and watch and steer all its jobs", collectList)
    .option("--group-owner <groups>", "groups who may do the same", collectList)
    .option(
      "--limit <resource=most>",
      "the most that it may hold, such as nvidia.com/gpu=8 or cpu=50%",
      collectBounds,
    )
    .option("--user-limit <resource=most>", "the same, for each owner in it", collectBounds)
    .option(
      "--default-time <duration>",
      "the time limit of a job that names none (default: --max-time)",
      parseSeconds,
    )
    .option("--max-time <duration>", "refuse jobs with a longer time limit", parseSeconds)
    .option(
      "--idle-gpu-time <duration>",
      "warn, and then stop, a job whose GPUs are idle for this long",
      parseSeconds,
    )
    .option(
      "--grant <who=verbs>",
      "user:NAME or group:NAME = submit,cancel,preempt,reprioritize,watch,reserve,class:NAME",
      collectGrants,
    )
    .option("--label <key=value>", "a label; repeat for more", collectPairs);
}

/** Clears what is to be cleared, then adds the settings to what is left. */
export function withSettings(queue: Queue, settings: QueueSettings): Queue {
  const kept = (part: (typeof CLEARABLE)[number]): Queue | undefined =>
    settings.clear?.includes(part) ? undefined : queue;
  const union = (old: string[] = [], added: string[] = []): string[] => [...new Set([...old, ...added])];
  const [fractions = {}, amounts = {}] = [kept("limits")?.resourceLimits, kept("limits")?.amountLimits];
  const limits = withBounds({ fractions, amounts }, settings.limit);
  const userLimits = kept("user-limits")?.userLimits;
  return {
    ...queue,
    priorityFactor: settings.priorityFactor ?? queue.priorityFactor,
    userOwners: union(kept("owners")?.userOwners, settings.owner),
    groupOwners: union(kept("group-owners")?.groupOwners, settings.groupOwner),
    resourceLimits: limits.fractions,
    amountLimits: limits.amounts,
    userLimits: settings.userLimit ? withBounds(userLimits, settings.userLimit) : userLimits,
    defaultTimeSeconds: settings.defaultTime ?? kept("default-time")?.defaultTimeSeconds ?? 0,
    maxTimeSeconds: settings.maxTime ?? kept("max-time")?.maxTimeSeconds ?? 0,
    idleGpuSeconds: settings.idleGpuTime ?? kept("idle-gpu-time")?.idleGpuSeconds ?? 0,
    classLimits: kept("limits")?.classLimits ?? {},
    permissions: [...(kept("grants")?.permissions ?? []), ...(settings.grant ?? [])],
    labels: { ...kept("labels")?.labels, ...settings.label },
  };
}
