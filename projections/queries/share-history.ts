// Shares over a period. Generators yield between pages and steps, so that the caller can let other calls in.

import { create } from "@bufbuild/protobuf";
import { amountOf, type Resources } from "../../domain/capacity/resources.js";
import { fairShares } from "../../domain/workflows/scheduling/shares.js";
import { type ShareSeries, ShareSeriesSchema } from "../../gen/muster/v1/usage_service_pb.js";
import type { Views } from "../views.js";
import { type Allocation, requestsReader } from "./allocations.js";
import { isVisible, type Visibility } from "./job-list.js";
import { countJobs } from "./jobs.js";
import { positionAtTime } from "./moments.js";
import { listQueues } from "./queues.js";
import { CapacityReader } from "./shares.js";
import { compare, overlapMs, type Period, pagesOf } from "./usage.js";

export interface HistoryOptions {
  readonly steps: number;
  /** Empty for each holder's dominant resource. */
  readonly resource?: string;
  readonly byOwner?: boolean;
  /** Other owners' work is summed under "". */
  readonly visibleTo?: Visibility | undefined;
}

export interface ShareHistory {
  readonly timesMs: number[];
  readonly queues: ShareSeries[];
  readonly owners: { owner: string; shares: number[] }[];
  readonly capacities: number[];
}

/** By resource: the mean amount that was held in each step, in thousandths. */
type Holdings = Map<string, Float64Array>;

/** By the name that `holderOf` gives. */
function* sumHoldings(
  views: Views,
  period: Period,
  steps: readonly Period[],
  holderOf: (held: Allocation) => string,
): Generator<void, Map<string, Holdings>> {
  const read = requestsReader();
  const stepMs = (period.endMs - period.startMs) / steps.length;
  const holders = new Map<string, Holdings>();
  for (const page of pagesOf(views, period)) {
    for (const held of page) {
      const holdings: Holdings = holders.get(holderOf(held)) ?? new Map();
      holders.set(holderOf(held), holdings);
      const first = Math.max(0, Math.floor((held.fromMs - period.startMs) / stepMs));
      for (const [name, millis] of read(held.requests)) {
        const [sums, rate] = [holdings.get(name) ?? new Float64Array(steps.length), Number(millis) / stepMs];
        holdings.set(name, sums);
        for (let index = first, step = steps[index]; step; step = steps[++index]) {
          if (held.toMs !== null && held.toMs <= step.startMs) break;
          sums[index] = (sums[index] ?? 0) + rate * overlapMs(held, step);
        }
      }
    }
    yield;
  }
  return holders;
}

/** Each queue's fair shares and counts of jobs, without its shares. */
function* queueSeries(
  views: Views,
  steps: readonly Period[],
  holdersIn: (step: number) => string[],
): Generator<void, ShareSeries[]> {
  const series = new Map<string, ShareSeries>();
  const zeros = (): number[] => steps.map(() => 0);
  for (const [index, { endMs }] of steps.entries()) {
    const at = positionAtTime(views, endMs);
    const [counts, queues] = [countJobs(views, at), listQueues(views, at)];
    const working = [...new Set([...counts.keys(), ...holdersIn(index)])];
    const factors = new Map(queues.map(({ name, priorityFactor }) => [name, priorityFactor]));
    const entitled = fairShares(working.map((name) => ({ name, priorityFactor: factors.get(name) ?? 1 })));
    for (const queue of index === steps.length - 1 ? [...working, ...factors.keys()] : working) {
      const line =
        series.get(queue) ??
        create(ShareSeriesSchema, { queue, fairShares: zeros(), queuedJobs: zeros(), activeJobs: zeros() });
      series.set(queue, line);
      line.fairShares[index] = entitled.get(queue) ?? 0;
      line.queuedJobs[index] = counts.get(queue)?.queued ?? 0;
      line.activeJobs[index] = counts.get(queue)?.active ?? 0;
    }
    yield;
  }
  return [...series.values()].sort((a, b) => compare(a.queue, b.queue));
}

export function* shareHistory(
  views: Views,
  period: Period,
  { steps: count, resource, byOwner, visibleTo }: HistoryOptions,
): Generator<void, ShareHistory> {
  const edge = (index: number): number => period.startMs + ((period.endMs - period.startMs) * index) / count;
  const steps = Array.from({ length: count }, (_, index) => ({
    startMs: edge(index),
    endMs: edge(index + 1),
  }));
  const ownerOf = (held: Allocation): string => (isVisible(visibleTo, held) ? held.owner : "");
  const holders = yield* sumHoldings(views, period, steps, byOwner ? ownerOf : ({ queue }) => queue);

  const reader = new CapacityReader(views);
  const edges: Resources[] = [];
  for (let index = 0; index <= count; index++) {
    edges.push(reader.at(positionAtTime(views, edge(index))));
    yield;
  }
  // A node that was there at either end of a step counts for all of it.
  const capacityIn = (step: number, name: string): number =>
    Math.max(...edges.slice(step, step + 2).map((capacity) => Number(amountOf(capacity, name))));
  const sharesOf = (holder: string): number[] => {
    const held = [...(holders.get(holder) ?? [])].filter(([name]) => !resource || name === resource);
    return steps.map((_, step) => {
      const shares = held.map(
        ([name, sums]) => (sums[step] ?? 0) / (capacityIn(step, name) || Number.POSITIVE_INFINITY),
      );
      return Math.min(1, Math.max(0, ...shares));
    });
  };
  const holdersIn = (step: number): string[] =>
    [...holders].flatMap(([holder, held]) => ([...held.values()].some((sums) => sums[step]) ? holder : []));

  const queues = byOwner ? [] : yield* queueSeries(views, steps, holdersIn);
  for (const line of queues) {
    line.shares = sharesOf(line.queue);
    yield;
  }
  const owners: ShareHistory["owners"] = [];
  for (const owner of byOwner ? [...holders.keys()].sort(compare) : []) {
    owners.push({ owner, shares: sharesOf(owner) });
    yield;
  }
  const capacities = resource ? steps.map((_, step) => capacityIn(step, resource) / 1000) : [];
  return { timesMs: steps.map(({ endMs }) => Math.round(endMs)), queues, owners, capacities };
}
