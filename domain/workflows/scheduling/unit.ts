import type { Demand } from "../../capacity/filters.js";
import { add, type Resources, type Tally } from "../../capacity/resources.js";
import type { Account } from "../../jobs/accounts.js";
import { type ClassRule, classRule } from "../../jobs/classes.js";
import type { Shape } from "../../jobs/shape.js";
import {
  arrayOf,
  gangOf,
  type Job,
  type JobArray,
  type Jobs,
  membersOf,
  type QueueState,
} from "../../jobs/state.js";
import { least, UNBOUNDED, type Vector, vectorOf } from "./vector.js";

export type Counted = QueueState | Account | JobArray;

/** Who is charged for a unit. */
export interface Home {
  readonly queue: QueueState;
  readonly account: Account;
  readonly array: JobArray | undefined;
}

/** What is placed in one go, in one cluster, or not at all: a job, or a gang of jobs. */
export interface Unit extends Home {
  /** Its first job's. */
  readonly shape: Shape;
  readonly rule: ClassRule;
  /** One for each pod. Equal demands are the same object. */
  readonly demands: readonly Demand[];
  /** The demands, without repeats. */
  readonly kinds: readonly Demand[];
  readonly total: Resources;
  /** At most one pod on each node. */
  readonly spread: boolean;
  /** A label that must have one value on all the nodes, or "". */
  readonly uniformityLabel: string;
  /** No pod asks for less. */
  readonly smallest: Vector;
  /** How long its pods may hold their room; infinite with no time limit. */
  readonly limitMs: number;
  /** One KEY=VALUE that every node of the unit must have, or "". */
  readonly label: string;
}

export function limitMsOf({ deadlineSeconds, graceSeconds }: Demand): number {
  return deadlineSeconds > 0 ? (deadlineSeconds + graceSeconds) * 1000 : Infinity;
}

export function unitOfShapes(
  { classes }: Jobs,
  { queue, account, array }: Home,
  shapes: readonly [Shape, ...Shape[]],
  uniformityLabel: string,
): Unit {
  const [shape] = shapes;
  const demands = shapes.length === 1 ? shape.demands : shapes.flatMap((each) => each.demands);
  const kinds = demands.length === 1 ? demands : [...new Set(demands)];
  const sum: Tally = new Map();
  if (shapes.length > 1) for (const each of shapes) add(sum, each.total);
  const [key, value] = (kinds.length === 1 && kinds[0]?.selector[0]) || [];
  return {
    queue,
    account,
    array,
    shape,
    rule: classRule(classes, shape.priorityClass),
    demands,
    kinds,
    total: shapes.length === 1 ? shape.total : sum,
    spread: shapes.some(({ spread }) => spread),
    uniformityLabel,
    smallest: kinds.reduce((low, { requests }) => least(low, vectorOf(requests)), UNBOUNDED),
    limitMs: Math.max(...kinds.map(limitMsOf)),
    label: key === undefined ? "" : `${key}=${value}`,
  };
}

export function unitOf(jobs: Jobs, job: Job): Unit {
  const [first = job, ...others] = membersOf(job);
  const home = { queue: job.set.queue, account: first.account, array: arrayOf(job) };
  const shapes = [first.shape, ...others.map(({ shape }) => shape)] as const;
  return unitOfShapes(jobs, home, shapes, gangOf(job)?.uniformityLabel ?? "");
}
