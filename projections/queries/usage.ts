// Sums over a period. `sumUsage` is a generator that yields between pages, so that its caller can let other calls in.

import { create } from "@bufbuild/protobuf";
import { AMD_GPU, amountOf, GPU, type Resources } from "../../domain/capacity/resources.js";
import { type Usage, UsageGrouping, UsageSchema } from "../../gen/muster/v1/usage_service_pb.js";
import type { Views } from "../views.js";
import { type Allocation, allocationsOf, requestsReader } from "./allocations.js";
import { chargesDuring } from "./charges.js";
import { isVisible, type Visibility } from "./job-list.js";
import { positionAtTime } from "./moments.js";

const HOUR_MS = 3_600_000;

export interface Period {
  readonly startMs: number;
  readonly endMs: number;
}

export interface UsageFilter {
  readonly queue: string;
  readonly owner: string;
  readonly grouping: UsageGrouping;
  /** Rows of `jobs`. */
  readonly jobs?: readonly number[] | undefined;
  readonly visibleTo?: Visibility | undefined;
}

export function pagesOf(
  views: Views,
  { startMs, endMs }: Period,
  jobs?: readonly number[],
): Iterable<Allocation[]> {
  const [start, end] = [positionAtTime(views, startMs), positionAtTime(views, endMs)];
  return jobs ? allocationsOf(views, jobs, start, end) : chargesDuring(views, start, end);
}

export function overlapMs({ fromMs, toMs }: Allocation, { startMs, endMs }: Period): number {
  return Math.max(0, Math.min(toMs ?? endMs, endMs) - Math.max(fromMs, startMs));
}

function addScaled(sums: Map<string, number>, resources: Resources, factor: number): void {
  for (const [name, millis] of resources) sums.set(name, (sums.get(name) ?? 0) + Number(millis) * factor);
}

function selects({ queue, owner, visibleTo }: UsageFilter, held: Allocation): boolean {
  if ((queue && held.queue !== queue) || (owner && held.owner !== owner)) return false;
  return isVisible(visibleTo, held);
}

export const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

export function* sumUsage(views: Views, period: Period, filter: UsageFilter): Generator<void, Usage[]> {
  const read = requestsReader();
  const groups = new Map<
    string,
    {
      queue: string;
      owner: string;
      runs: number;
      cpuHoursUsed: number;
      gpuHoursUsed: number;
      sums: Map<string, number>;
    }
  >();
  for (const page of pagesOf(views, period, filter.jobs)) {
    const runs = new Set<number>();
    for (const held of page) {
      if (!selects(filter, held)) continue;
      const queue = filter.grouping === UsageGrouping.OWNER ? "" : held.queue;
      const owner = filter.grouping === UsageGrouping.QUEUE ? "" : held.owner;
      const key = `${queue}\0${owner}`;
      const group = groups.get(key) ?? {
        queue,
        owner,
        runs: 0,
        cpuHoursUsed: 0,
        gpuHoursUsed: 0,
        sums: new Map(),
      };
      groups.set(key, group);
      if (!runs.has(held.fromPosition)) group.runs++;
      runs.add(held.fromPosition);
      const [resources, heldMs] = [read(held.requests), overlapMs(held, period)];
      addScaled(group.sums, resources, heldMs);
      const gpus = held.gpuLoad ? Number(amountOf(resources, GPU) + amountOf(resources, AMD_GPU)) / 1000 : 0;
      group.cpuHoursUsed += ((held.cpusUsed ?? 0) * heldMs) / HOUR_MS;
      group.gpuHoursUsed += (gpus * (held.gpuLoad ?? 0) * heldMs) / HOUR_MS;
    }
    yield;
  }
  return [...groups]
    .sort(([a], [b]) => compare(a, b))
    .map(([, { sums, ...group }]) => {
      const hours = [...sums].map(([name, sum]) => [name, sum / 1000 / HOUR_MS]);
      return create(UsageSchema, { ...group, resourceHours: Object.fromEntries(hours) });
    });
}
