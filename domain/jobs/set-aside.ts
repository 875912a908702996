// For "muster dev --exit", which runs only what it was given. The next writer brings the other jobs back,
// so none stays aside after a crash.

import type { Draft } from "../decision.js";
import { jobEvent } from "./events.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { type Job, type Jobs, membersOf } from "./state.js";

/** A job that is kept keeps the rest of its gang. */
export function setAsideAllBut({ byId }: Jobs, keptIds: readonly string[]): Draft[] {
  const kept = new Set(keptIds.flatMap((id) => byId.get(id) ?? []).flatMap(membersOf));
  const others = [...byId.values()].filter((job) => !kept.has(job));
  return others.map(({ id }) => jobEvent(id, { case: "jobSetAside", value: {} }));
}

export function putAside(jobs: Jobs, job: Job): void {
  job.isAside = true;
  jobs.asideIds.push(job.id);
  leaveHeap(job);
}

export function bringBack({ asideIds, byId }: Jobs): void {
  for (const job of asideIds.splice(0).flatMap((id) => byId.get(id) ?? [])) {
    job.isAside = false;
    joinHeapIfReady(job);
  }
}
