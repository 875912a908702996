import type { Queue, ResourceLimits } from "../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import {
  add,
  amountOf,
  formatAmount,
  parseResources,
  type Resources,
  type Tally,
} from "../capacity/resources.js";
import { invalid, quoted } from "../refusal.js";
import { percentText, secondsText } from "../text.js";
import { DEFAULT_CLASS } from "./classes.js";

/** A bound on one resource, for a whole queue, for one class in it, or for each of its owners. */
export interface Limit {
  readonly scope: "queue" | "class" | "owner";
  readonly priorityClass: string;
  readonly resource: string;
  /** Of all capacity. Without it, the limit is `amount`. */
  readonly fraction: number | undefined;
  readonly amount: bigint;
}

/** A limit that a job would pass. */
export interface Excess {
  readonly limit: Limit;
  readonly allowed: bigint;
  readonly held: bigint;
  readonly asked: bigint;
}

const PARTS = 1_000_000_000n;
const limitsByConfig = new WeakMap<Queue, readonly Limit[]>();

function listLimits(
  scope: Limit["scope"],
  { fractions = {}, amounts = {} }: Partial<ResourceLimits> = {},
  priorityClass = "",
): Limit[] {
  const parsed = parseResources(amounts, "limits");
  const limit = (resource: string, fraction?: number): Limit => ({
    ...{ scope, priorityClass, resource, fraction },
    amount: amountOf(parsed, resource),
  });
  return [
    ...Object.keys(amounts).map((name) => limit(name)),
    ...Object.entries(fractions).map(([name, fraction]) => limit(name, fraction)),
  ];
}

export function limitsOf(config: Queue): readonly Limit[] {
  const limits = limitsByConfig.get(config) ?? [
    ...listLimits("queue", { fractions: config.resourceLimits, amounts: config.amountLimits }),
    ...listLimits("owner", config.userLimits),
    ...Object.entries(config.classLimits).flatMap(([name, each]) => listLimits("class", each, name)),
  ];
  limitsByConfig.set(config, limits);
  return limits;
}

export function allowedBy({ resource, fraction, amount }: Limit, total: Resources): bigint {
  if (fraction === undefined) return amount;
  return (amountOf(total, resource) * BigInt(Math.round(fraction * Number(PARTS)))) / PARTS;
}

/** The first limit that taking `wanted` would pass. `heldIn` gives undefined for one that does not apply. */
export function excessOf(
  config: Queue,
  wanted: Resources,
  total: Resources,
  heldIn: (limit: Limit) => bigint | undefined,
): Excess | undefined {
  for (const limit of limitsOf(config)) {
    const asked = amountOf(wanted, limit.resource);
    const held = asked > 0n ? heldIn(limit) : undefined;
    if (held === undefined) continue;
    const allowed = allowedBy(limit, total);
    if (held + asked > allowed) return { limit, allowed, held, asked };
  }
  return undefined;
}

/** Such as `queue "ml" is limited to 25% of all cpu, which is 2`. */
export function limitText(queue: string, { limit, allowed }: Excess): string {
  const { scope, resource, fraction, priorityClass } = limit;
  const who = `${scope === "owner" ? "each owner in " : ""}queue ${quoted(queue)}`;
  const where = priorityClass && ` in priority class ${priorityClass}`;
  const amount = formatAmount(resource, allowed);
  return fraction === undefined
    ? `${who} is limited to ${amount} ${resource}${where}`
    : `${who} is limited to ${percentText(fraction)} of all ${resource}${where}, which is ${amount}`;
}

export function checkTimeLimit({ name, maxTimeSeconds }: Queue, seconds: number, path: string): void {
  if (maxTimeSeconds === 0 || (seconds > 0 && seconds <= maxTimeSeconds)) return;
  const longest = `the longest time limit in queue ${quoted(name)} is ${secondsText(maxTimeSeconds)}`;
  throw invalid(path, seconds > 0 ? `${longest}, not ${secondsText(seconds)}` : longest);
}

export const DEFAULT_GRACE_SECONDS = 10;
const MAX_GRACE_SECONDS = 3_600;
/** Kubernetes' default, which many pod specs spell out, passes in every queue. */
const USUAL_GRACE_SECONDS = 30;

/** A pod that ignores SIGTERM keeps its room for its whole grace period, past its time limit or a preemption. */
function checkGrace({ name, maxTimeSeconds }: Queue, seconds: number, path: string): void {
  const limit = Math.min(MAX_GRACE_SECONDS, Math.max(maxTimeSeconds || Infinity, USUAL_GRACE_SECONDS));
  if (seconds <= limit) return;
  const where = limit < MAX_GRACE_SECONDS ? ` in queue ${quoted(name)}` : "";
  throw invalid(
    path,
    `the longest grace period${where} is ${secondsText(limit)}, not ${secondsText(seconds)}`,
  );
}

/** Gives each pod that has no time limit the queue's. */
export function withDefaultTime({ defaultTimeSeconds, maxTimeSeconds }: Queue, spec: JobSpec): JobSpec {
  const fallback = defaultTimeSeconds || maxTimeSeconds;
  if (fallback === 0) return spec;
  return {
    ...spec,
    pods: spec.pods.map((pod) => ({ ...pod, deadlineSeconds: pod.deadlineSeconds || fallback })),
  };
}

const NO_CAPACITY: Resources = new Map();

/** Holds the jobs of one command to their queues' limits. */
export class LimitCheck {
  /** What the jobs of each gang ask for, so far. */
  readonly #gangs = new Map<string, Tally>();

  /** Refuses a job that could never start in the queue. */
  admit(config: Queue, spec: JobSpec, path: string): void {
    // A reservation is charged in place of its jobs.
    if (spec.reservation === "" && limitsOf(config).length > 0) this.#checkSize(config, spec, path);
    for (const [index, { deadlineSeconds, graceSeconds }] of spec.pods.entries()) {
      if (config.maxTimeSeconds > 0)
        checkTimeLimit(config, deadlineSeconds, `${path}.pods[${index}].deadlineSeconds`);
      if (graceSeconds) checkGrace(config, graceSeconds, `${path}.pods[${index}].graceSeconds`);
    }
  }

  #checkSize(config: Queue, { gang, pods, priorityClass }: JobSpec, path: string): void {
    const key = gang && gang.size > 1 ? JSON.stringify([config.name, gang.id]) : "";
    const wanted: Tally = this.#gangs.get(key) ?? new Map();
    if (key !== "") this.#gangs.set(key, wanted);
    for (const { requests } of pods) add(wanted, parseResources(requests, "requests"));
    // More nodes would raise any fraction but 0.
    const excess = excessOf(config, wanted, NO_CAPACITY, (limit) =>
      limit.fraction || (limit.scope === "class" && limit.priorityClass !== (priorityClass || DEFAULT_CLASS))
        ? undefined
        : 0n,
    );
    if (!excess) return;
    const asked = `${key ? "its gang" : "it"} asks for ${formatAmount(excess.limit.resource, excess.asked)}`;
    throw invalid(path, `it could never start: ${limitText(config.name, excess)}, and ${asked}`);
  }
}
