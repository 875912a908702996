import { create } from "@bufbuild/protobuf";
import { type Queue, type QueuePermission, QueuePermissionSchema } from "../../gen/muster/v1/queue_pb.js";
import { clientCommand } from "../support/options/client.js";
import {
  collectList,
  collectPairs,
  pairsOf,
  parseName,
  parseNumber,
  refuse,
} from "../support/options/parsers.js";

export const CLEARABLE = ["owners", "group-owners", "limits", "grants", "labels"] as const;

export interface QueueSettings {
  readonly priorityFactor?: number;
  readonly owner?: string[];
  readonly groupOwner?: string[];
  readonly limit?: Record<string, number>;
  readonly grant?: QueuePermission[];
  readonly label?: Record<string, string>;
  readonly clear?: readonly (typeof CLEARABLE)[number][];
}

function parseFraction(text: string): number {
  // Whoever writes "nvidia.com/gpu=1" most likely means one GPU, and would get no limit at all.
  if (text === "1") refuse("a limit is a share of all capacity, not a count: write 100% for all of it");
  const fraction = text.endsWith("%") ? parseNumber(text.slice(0, -1)) / 100 : parseNumber(text);
  return fraction >= 0 && fraction <= 1
    ? fraction
    : refuse("write a share of all capacity, such as 0.5 or 50%");
}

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
    .option("--limit <resource=share>", "the most that it may hold, such as cpu=50%", pairsOf(parseFraction))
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
  return {
    ...queue,
    priorityFactor: settings.priorityFactor ?? queue.priorityFactor,
    userOwners: union(kept("owners")?.userOwners, settings.owner),
    groupOwners: union(kept("group-owners")?.groupOwners, settings.groupOwner),
    resourceLimits: { ...kept("limits")?.resourceLimits, ...settings.limit },
    classLimits: kept("limits")?.classLimits ?? {},
    permissions: [...(kept("grants")?.permissions ?? []), ...(settings.grant ?? [])],
    labels: { ...kept("labels")?.labels, ...settings.label },
  };
}
