import { rejectingFilter } from "../../capacity/filters.js";
import type { Berth, Moment } from "./berth.js";
import { domainOf, place, timesIn } from "./placer.js";
import type { Unit } from "./unit.js";
import { mayFit } from "./vector.js";

export interface Start {
  readonly atMs: number;
  /** A node for each pod. */
  readonly placed: readonly Berth[];
  /** What each node will offer then. */
  momentOf(berth: Berth): Moment;
}

type TimelineOf = (berth: Berth) => readonly [Moment, ...Moment[]];

/** The unit may preempt the classes below this. */
export function reachOf({ rule, shape }: Unit): number {
  return shape.reservation === "" ? rule.priority : -Infinity;
}

/** When equal pods first fit: each pod's room comes at some time, and the last that is needed decides. */
function timeForEqualPods(
  unit: Unit,
  berths: readonly Berth[],
  timelineOf: TimelineOf,
  nowMs: number,
): number {
  const { demands, spread } = unit;
  const [demand] = demands;
  const domains = new Map<string, number[]>();
  let best = Infinity;
  for (const berth of berths) {
    const timeline = timelineOf(berth);
    const first = timeline.findIndex(({ vector }) => mayFit(unit.smallest, vector));
    if ((timeline[first]?.atMs ?? Infinity) >= best || !demand || rejectingFilter(berth.node, demand, nowMs))
      continue;
    const key = domainOf(unit, berth.node);
    if (key === undefined) continue;
    const times = domains.get(key) ?? [];
    domains.set(key, times);
    const [need, most] = [berth.size.needOf(demand), spread ? 1 : demands.length];
    for (let index = first, pods = 0; index < timeline.length && pods < most; index++) {
      const { atMs, room } = timeline[index] as Moment;
      for (const fit = Math.min(most, timesIn(need, room)); pods < fit; pods++) times.push(atMs);
      if (pods === demands.length) best = Math.min(best, atMs);
    }
  }
  for (const times of demands.length > 1 ? domains.values() : [])
    best = Math.min(best, Float64Array.from(times).sort()[demands.length - 1] ?? Infinity);
  return best;
}

/**
 * The earliest start that the running pods allow: by their time limits or, when `guessing`, also by the estimates
 * for those that have none. It takes the nodes that are fullest now, which leaves the most room to others.
 */
export function earliestStart(
  unit: Unit,
  berths: readonly Berth[],
  nowMs: number,
  guessing: boolean,
): Start | undefined {
  const reach = reachOf(unit);
  const timelineOf: TimelineOf = (berth) => berth.timeline(reach, guessing ? nowMs : undefined);
  // Estimates often tie, and the emptiest node then has the fewest pods to wait for.
  const order = guessing && unit.demands.length === 1 ? berths.toReversed() : berths;
  const startAt = (atMs: number): Start | undefined => {
    const momentOf = (berth: Berth): Moment =>
      timelineOf(berth).findLast((each) => each.atMs <= atMs) as Moment;
    const room = (berth: Berth): Moment["room"] | undefined => {
      const moment = momentOf(berth);
      return mayFit(unit.smallest, moment.vector) ? moment.room : undefined;
    };
    const placed = place(unit, order, room, nowMs);
    return placed && { atMs: Math.max(atMs, nowMs), placed, momentOf };
  };
  if (unit.kinds.length === 1) {
    const atMs = timeForEqualPods(unit, berths, timelineOf, nowMs);
    return atMs < Infinity ? startAt(atMs) : undefined;
  }
  const times = Float64Array.from(
    new Set(berths.flatMap((berth) => timelineOf(berth).map(({ atMs }) => atMs))),
  ).sort();
  let found: Start | undefined;
  for (let [low, high] = [0, times.length]; low < high; ) {
    const middle = (low + high) >> 1;
    const start = startAt(times[middle] as number);
    if (start) [found, high] = [start, middle];
    else low = middle + 1;
  }
  return found;
}
