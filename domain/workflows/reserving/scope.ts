import type { Node } from "../../capacity/state.js";
import { DEFAULT_QUEUE } from "../../jobs/queues.js";
import type { Job } from "../../jobs/state.js";
import type { Scope } from "../../reservations/create.js";
import type { State } from "../state.js";

export function scopeOf({ reservations, capacity, jobs }: State): Scope {
  const queueNamed: Scope["queueNamed"] = (name) => jobs.queues.get(name)?.config;
  return { reservations, capacity, queueNamed, defaultQueue: DEFAULT_QUEUE };
}

/** The jobs that have a pod on any of the nodes. */
export function jobsOn({ jobs }: State, nodes: readonly Node[]): Job[] {
  const found = new Set<Job>();
  for (const { allocations } of nodes)
    for (const { jobId } of allocations) {
      const job = jobs.byId.get(jobId);
      if (job) found.add(job);
    }
  return [...found];
}
