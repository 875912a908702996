import { amountOf, CPU, GPU } from "../../capacity/resources.js";
import { DEFAULT_QUEUE } from "../../jobs/queues.js";
import type { Outcome, Result } from "./simulate.js";

/** A shorter run counts as this long in a slowdown, so that jobs that crash at once do not swamp the mean. */
const SLOWDOWN_BOUND_MS = 10_000;

export interface Measures {
  readonly jobs: number;
  readonly meanWaitSeconds: number;
  readonly p99WaitSeconds: number;
  readonly longestWaitSeconds: number;
  readonly meanBoundedSlowdown: number;
  /** The part of the resource that these jobs held, from the log's first submission to its last end. */
  readonly utilisation: number;
}

export interface Comparison {
  readonly simulated: Measures;
  /** Of the jobs whose real start the log gives, if it gives any. */
  readonly real: Measures | undefined;
}

export interface Report {
  /** What utilisation is of: GPUs if any job holds one, and otherwise CPUs. */
  readonly resource: string;
  readonly all: Comparison;
  readonly queues: Record<string, Comparison>;
  readonly owners: Record<string, Comparison>;
}

const sum = <Item>(items: readonly Item[], value: (item: Item) => number): number =>
  items.reduce((total, item) => total + value(item), 0);
const waitMs = ({ startMs, logged }: Outcome): number => startMs - logged.submitMs;

function asLogged(outcomes: readonly Outcome[]): Outcome[] {
  return outcomes.flatMap((outcome) => {
    const { startMs } = outcome.logged;
    return startMs === undefined ? [] : { ...outcome, startMs };
  });
}

function spanMs(outcomes: readonly Outcome[]): number {
  const endMs = outcomes.reduce((last, { startMs, runMs }) => Math.max(last, startMs + runMs), -Infinity);
  return endMs - (outcomes[0]?.logged.submitMs ?? 0);
}

/** `result` has at least one outcome. */
export function reportOn({ outcomes, capacity }: Result): Report {
  const resource = outcomes.some(({ held }) => held.has(GPU)) ? GPU : CPU;
  const measure = (some: readonly Outcome[], overMs: number): Measures => {
    const waits = Float64Array.from(some, (outcome) => waitMs(outcome) / 1000).sort();
    const slowdown = (outcome: Outcome): number =>
      Math.max(1, (waitMs(outcome) + outcome.runMs) / Math.max(outcome.runMs, SLOWDOWN_BOUND_MS));
    const used = sum(some, ({ held, runMs }) => Number(amountOf(held, resource)) * runMs);
    return {
      jobs: some.length,
      meanWaitSeconds: sum(some, waitMs) / 1000 / some.length,
      p99WaitSeconds: waits[Math.floor(waits.length * 0.99)] ?? 0,
      longestWaitSeconds: waits.at(-1) ?? 0,
      meanBoundedSlowdown: sum(some, slowdown) / some.length,
      utilisation: used && used / (Number(amountOf(capacity, resource)) * overMs),
    };
  };
  const [simulatedMs, realMs] = [spanMs(outcomes), spanMs(asLogged(outcomes))];
  const compare = (some: readonly Outcome[]): Comparison => {
    const real = asLogged(some);
    return {
      simulated: measure(some, simulatedMs),
      real: real.length > 0 ? measure(real, realMs) : undefined,
    };
  };
  const by = (nameOf: (outcome: Outcome) => string): Record<string, Comparison> => {
    const groups = new Map<string, Outcome[]>();
    for (const outcome of outcomes)
      if (!groups.get(nameOf(outcome))?.push(outcome)) groups.set(nameOf(outcome), [outcome]);
    return Object.fromEntries([...groups].map(([name, some]) => [name, compare(some)]));
  };
  return {
    resource,
    all: compare(outcomes),
    queues: by(({ logged }) => logged.job.queue || DEFAULT_QUEUE),
    owners: by(({ logged }) => logged.owner),
  };
}
