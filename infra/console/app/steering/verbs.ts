import type { Caller } from "../../../../domain/access/caller.js";
import { isAllowed } from "../../../../domain/access/permissions.js";
import type { ChangedJobs } from "../../../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../../../gen/muster/v1/queue_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import { api } from "../session.js";
import type { Group } from "./subject.js";

/** The most that the server takes in a request. A retry needs whole gangs, so it takes that many. */
const MOST_IDS = 10_000;
const BATCH_IDS = 2_000;
const UNENDED = [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING];

export interface Verb {
  readonly name: string;
  readonly doing: string;
  readonly done: string;
  /** Why the server would leave a job as it is. */
  readonly passed: string;
  readonly danger?: boolean;
  readonly field?: { readonly label: string; readonly number?: boolean };
  readonly states: readonly JobState[];
  may(caller: Caller, queue: Queue | undefined, owner: string): boolean;
  /** The ids for each call, in the order of the calls. */
  batches(groups: readonly Group[]): string[][];
  call(jobIds: string[], value: string, call: { signal: AbortSignal }): Promise<ChangedJobs>;
}

function split(ids: readonly string[], size: number): string[][] {
  return Array.from({ length: Math.ceil(ids.length / size) }, (_, n) => ids.slice(n * size, (n + 1) * size));
}

/** So that the room that one job leaves is not given to another that is about to go. The server starts at a batch's end. */
function waitingFirst(groups: readonly Group[]): string[][] {
  const ids = groups.toSorted((a, b) => a.state - b.state).flatMap(({ jobIds }) => jobIds);
  return split(ids, BATCH_IDS).map((batch) => batch.reverse());
}

export const VERBS: readonly Verb[] = [
  {
    ...{
      name: "Reprioritize",
      doing: "Reprioritizing",
      done: "Reprioritized",
      passed: "had ended meanwhile",
    },
    field: { label: "Priority (lower goes first)", number: true },
    states: UNENDED,
    may: (caller, queue, owner) => isAllowed(caller, queue, "reprioritize", owner),
    batches: waitingFirst,
    call: (jobIds, value, call) =>
      api.jobs.reprioritizeJobs({ selector: { jobIds }, priority: Number(value) }, call),
  },
  {
    ...{ name: "Retry", doing: "Retrying", done: "Retried", passed: "had been retried meanwhile" },
    states: [JobState.FAILED, JobState.CANCELLED],
    may: (caller, queue, owner) =>
      isAllowed(caller, queue, "submit") && (owner === caller.user || caller.role === "admin"),
    // Ids rise with time, and a job comes back after those that it depends on.
    batches: (groups) => split(groups.flatMap(({ jobIds }) => jobIds).sort(), MOST_IDS),
    call: (jobIds, _, call) => api.jobs.retryJobs({ selector: { jobIds } }, call),
  },
  {
    ...{ name: "Cancel", doing: "Cancelling", done: "Cancelled", passed: "had ended meanwhile" },
    danger: true,
    field: { label: "Reason (optional)" },
    states: UNENDED,
    may: (caller, queue, owner) => isAllowed(caller, queue, "cancel", owner),
    batches: waitingFirst,
    call: (jobIds, reason, call) => api.jobs.cancelJobs({ selector: { jobIds }, reason }, call),
  },
];
