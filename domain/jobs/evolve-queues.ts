import type { QueueEvent } from "../../gen/muster/v1/job_events_pb.js";
import type { Jobs } from "./state.js";

export function evolveQueues(jobs: Jobs, { kind }: QueueEvent): void {
  jobs.revision++;
  switch (kind.case) {
    case "queueCreated":
    case "queueUpdated": {
      const existing = jobs.queues.get(kind.value.name);
      if (existing) existing.config = kind.value;
      else {
        jobs.queues.set(kind.value.name, {
          config: kind.value,
          sets: new Map(),
          gangs: new Map(),
          lanes: new Map(),
          held: new Map(),
          heldByClass: new Map(),
          stopping: new Map(),
        });
      }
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
