import type { Node } from "../../capacity/state.js";
import type { Context, Draft } from "../../decision.js";
import { jobEvent } from "../../jobs/events.js";
import { arrayOf, type Job, membersOf } from "../../jobs/state.js";
import type { State } from "../state.js";
import { inFairOrder } from "./fair-order.js";
import { Finder } from "./finder.js";
import { limitOn } from "./shares.js";
import { unitOf } from "./unit.js";

/** What the scheduler keeps between passes. None of it is in the log: a new writer starts without it. */
interface Memory {
  readonly finder: Finder;
  /** The state's revision when the last whole pass ended. */
  settledAt: number;
}

const memories = new WeakMap<State, Memory>();

export function memoryOf(state: State): Memory {
  const memory = memories.get(state) ?? { finder: new Finder(state.capacity), settledAt: -1 };
  memories.set(state, memory);
  return memory;
}

function lease(job: Job, nodes: readonly Node[], context: Context): Draft[] {
  let rank = 0;
  return membersOf(job).map(({ id, attempts, shape }) => {
    const firstRank = rank;
    rank += shape.demands.length;
    const names = nodes.slice(firstRank, rank).map(({ cluster, name }) => ({ cluster, name }));
    const value = {
      runId: context.newId(),
      attempt: attempts + 1,
      nodes: names,
      firstRank,
      worldSize: nodes.length,
    };
    return jobEvent(id, { case: "runLeased", value });
  });
}

/** One pass over the queues, if anything has changed since the last. */
export function* schedule(state: State, context: Context): Generator<Draft[]> {
  const memory = memoryOf(state);
  const revision = (): number => state.jobs.revision + state.capacity.openings;
  if (memory.settledAt === revision()) return;
  for (const [, job] of inFairOrder(state)) {
    const array = arrayOf(job);
    const unit = unitOf(state.jobs, job);
    if ((array && array.running >= array.maxRunning) || limitOn(unit, state.capacity.total)) continue;
    const nodes = memory.finder.find(unit, (node) => node.free, context.nowMs);
    if (nodes) yield lease(job, nodes, context);
  }
  memory.settledAt = revision();
}
