import type { QueueEvent } from "../../gen/muster/v1/job_events_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Jobs, QueueState } from "./state.js";

export function newQueue(config: Queue): QueueState {
  return {
    config,
    sets: new Map(),
    gangs: new Map(),
    heaps: new Map(),
    accounts: new Map(),
    held: new Map(),
    used: new Map(),
    atMs: 0,
    heldByClass: new Map(),
    stopping: new Map(),
  };
}

export function evolveQueues(jobs: Jobs, { kind }: QueueEvent): void {
  switch (kind.case) {
    case "queueCreated":
    case "queueUpdated": {
      const existing = jobs.queues.get(kind.value.name);
      if (existing) existing.config = kind.value;
      else jobs.queues.set(kind.value.name, newQueue(kind.value));
      break;
    }
    case "queueDeleted":
      jobs.queues.delete(kind.value.name);
      break;
    case "priorityClassSet":
      jobs.classes.set(kind.value.name, {
        priority: kind.value.priority,
        preemptible: kind.value.preemptible,
      });
      break;
  }
}
