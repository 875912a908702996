import type { Request } from "../../capacity/placer.js";
import { add, type Resources, type Tally } from "../../capacity/resources.js";
import { type ClassRule, classRule } from "../../jobs/classes.js";
import type { Shape } from "../../jobs/shape.js";
import { gangOf, type Job, type Jobs, type QueueState } from "../../jobs/state.js";

/** What is placed in one go: a job, or a gang of jobs. */
export interface Unit extends Request {
  readonly queue: QueueState;
  /** Its first job's. */
  readonly shape: Shape;
  readonly rule: ClassRule;
  readonly total: Resources;
}

export function unitOfShapes(
  jobs: Jobs,
  queue: QueueState,
  shape: Shape,
  others: readonly Shape[],
  label: string,
): Unit {
  const rule = classRule(jobs.classes, shape.priorityClass);
  if (others.length === 0) {
    return {
      queue,
      shape,
      rule,
      total: shape.total,
      demands: shape.demands,
      spread: shape.spread,
      uniformityLabel: label,
    };
  }
  const shapes = [shape, ...others];
  const total: Tally = new Map();
  for (const each of shapes) add(total, each.total);
  const demands = shapes.flatMap((each) => each.demands);
  return {
    queue,
    shape,
    rule,
    total,
    demands,
    spread: shapes.some(({ spread }) => spread),
    uniformityLabel: label,
  };
}

export function unitOf(jobs: Jobs, job: Job): Unit {
  const gang = gangOf(job);
  const [first = job, ...others] = gang?.members ?? [];
  const shapes = others.map(({ shape }) => shape);
  return unitOfShapes(jobs, job.set.queue, first.shape, shapes, gang?.uniformityLabel ?? "");
}
