// Sums over a period. Each is a generator that yields between pages, so that its caller can let other calls in.

import { create } from "@bufbuild/protobuf";
import { AMD_GPU, amountOf, GPU, type Resources } from "../../domain/capacity/resources.js";
import { fairShares } from "../../domain/workflows/scheduling/shares.js";
import {
  type ShareSeries,
  ShareSeriesSchema,
  type Usage,
  UsageGrouping,
  UsageSchema,
} from "../../gen/muster/v1/usage_service_pb.js";
import type { Views } from "../views.js";
import { type Allocation, allocationsOf, requestsReader } from "./allocations.js";
import { chargesDuring } from "./charges.js";
import type { Visibility } from "./job-list.js";
import { countJobs } from "./jobs.js";
import { positionAtTime } from "./moments.js";
import { listQueues } from "./queues.js";
import { CapacityReader } from "./shares.js";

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

function pagesOf(views: Views, { startMs, endMs }: Period, jobs?: readonly number[]): Iterable<Allocation[]> {
  const [start, end] = [positionAtTime(views, startMs), positionAtTime(views, endMs)];
  return jobs ? allocationsOf(views, jobs, start, end) : chargesDuring(views, start, end);
}

function overlapMs({ fromMs, toMs }: Allocation, { startMs, endMs }: Period): number {
  return Math.max(0, Math.min(toMs ?? endMs, endMs) - Math.max(fromMs, startMs));
}

function addScaled(sums: Map<string, number>, resources: Resources, factor: number): void {
  for (const [name, millis] of resources) sums.set(name, (sums.get(name) ?? 0) + Number(millis) * factor);
}

function selects({ queue, owner, visibleTo }: UsageFilter, held: Allocation): boolean {
  if ((queue && held.queue !== queue) || (owner && held.owner !== owner)) return false;
  return !visibleTo || held.owner === visibleTo.owner || visibleTo.queues.includes(held.queue);
}

const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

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

interface Step extends Period {
  /** By queue and resource, in thousandths: the mean amount held. */
  readonly held: Map<string, Map<string, number>>;
}

function* fillSteps(views: Views, period: Period, steps: readonly Step[]): Generator<void> {
  const read = requestsReader();
  const stepMs = (period.endMs - period.startMs) / steps.length;
  for (const page of pagesOf(views, period)) {
    for (const held of page) {
      const first = Math.max(0, Math.floor((held.fromMs - period.startMs) / stepMs));
      for (let index = first, step = steps[index]; step; step = steps[++index]) {
        if (held.toMs !== null && held.toMs <= step.startMs) break;
        const sums = step.held.get(held.queue) ?? new Map();
        step.held.set(held.queue, sums);
        addScaled(sums, read(held.requests), overlapMs(held, step) / stepMs);
      }
    }
    yield;
  }
}

/** A node that was there at either end of a step counts for all of it. */
function meanShare(held: Map<string, number> | undefined, ends: readonly Resources[]): number {
  const shares = [...(held ?? [])].map(([name, millis]) => {
    const all = Math.max(...ends.map((capacity) => Number(capacity.get(name) ?? 0)));
    return all > 0 ? Math.min(1, millis / all) : 0;
  });
  return Math.max(0, ...shares);
}

export interface ShareHistory {
  readonly timesMs: number[];
  readonly queues: ShareSeries[];
}

export function* shareHistory(views: Views, period: Period, count: number): Generator<void, ShareHistory> {
  const edge = (index: number): number => period.startMs + ((period.endMs - period.startMs) * index) / count;
  const steps = Array.from(
    { length: count },
    (_, index): Step => ({ startMs: edge(index), endMs: edge(index + 1), held: new Map() }),
  );
  yield* fillSteps(views, period, steps);
  const series = new Map<string, ShareSeries>();
  const seriesOf = (queue: string): ShareSeries => {
    const zeros = (): number[] => Array(count).fill(0);
    const columns = (): object => ({
      shares: zeros(),
      fairShares: zeros(),
      queuedJobs: zeros(),
      activeJobs: zeros(),
    });
    const found = series.get(queue) ?? create(ShareSeriesSchema, { queue, ...columns() });
    series.set(queue, found);
    return found;
  };
  const capacities = new CapacityReader(views);
  let before = capacities.at(positionAtTime(views, period.startMs));
  for (const [index, { endMs, held }] of steps.entries()) {
    const at = positionAtTime(views, endMs);
    const [capacity, counts, queues] = [capacities.at(at), countJobs(views, at), listQueues(views, at)];
    const working = [...new Set([...counts.keys(), ...held.keys()])];
    const factors = new Map(queues.map(({ name, priorityFactor }) => [name, priorityFactor]));
    const entitled = fairShares(working.map((name) => ({ name, priorityFactor: factors.get(name) ?? 1 })));
    for (const name of index === count - 1 ? [...working, ...factors.keys()] : working) {
      const line = seriesOf(name);
      line.shares[index] = meanShare(held.get(name), [before, capacity]);
      line.fairShares[index] = entitled.get(name) ?? 0;
      line.queuedJobs[index] = counts.get(name)?.queued ?? 0;
      line.activeJobs[index] = counts.get(name)?.active ?? 0;
    }
    before = capacity;
    yield;
  }
  const queues = [...series.values()].sort((a, b) => compare(a.queue, b.queue));
  return { timesMs: steps.map(({ endMs }) => Math.round(endMs)), queues };
}
