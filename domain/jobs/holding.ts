// A job starts no run while someone holds it, or before its begin time. Until then it is in no heap.

import { timestampMs } from "@bufbuild/protobuf/wkt";
import { HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import type { JobEvent, JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import type { Draft } from "../decision.js";
import { Refusal } from "../refusal.js";
import { accrue } from "./accounts.js";
import { noteChange } from "./changes.js";
import { jobEvent } from "./events.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { type Job, type Jobs, membersOf } from "./state.js";
import type { Steering } from "./steer.js";

/** More jobs than this with one begin time become due in several steps. */
const DUE_AT_ONCE = 500;

type Terms = Pick<Job, "heldBy" | "beginMs">;

export const HOLD: Steering = {
  verb: "reprioritize",
  name: "hold",
  check({ id, shape }) {
    if (shape.pulled) throw new Refusal("wrong-state", `job ${id} is for a cluster with its own scheduler`);
  },
  // Another's hold takes the place of the owner's, and never the other way round.
  eventFor: ({ id, heldBy, shape }, { user }) =>
    heldBy === undefined || (heldBy === shape.owner && user !== heldBy)
      ? jobEvent(id, { case: "jobHeld", value: {} })
      : undefined,
};

export const RELEASE: Steering = {
  verb: "reprioritize",
  name: "release",
  applies: ({ heldBy }) => heldBy !== undefined,
  check({ id, heldBy, shape }, { user, role }) {
    if (user === shape.owner && user !== heldBy && role !== "admin")
      throw new Refusal("denied", `job ${id} is held by ${heldBy}, so its owner cannot release it`);
  },
  eventFor: ({ id, heldBy }) =>
    heldBy === undefined ? undefined : jobEvent(id, { case: "jobReleased", value: {} }),
};

/** A job that is retried has been asked for, so it is not held again. */
export function termsOf(
  { spec, owner, resubmission }: { spec?: JobSpec | undefined; owner: string; resubmission?: unknown },
  nowMs: number,
): Terms {
  const beginMs = spec?.beginTime ? timestampMs(spec.beginTime) : 0;
  return { ...(spec?.held && !resubmission && { heldBy: owner }), ...(beginMs > nowMs && { beginMs }) };
}

export function holdFromStart(jobs: Jobs, job: Job, submitted: JobSubmitted, nowMs: number): void {
  if (!submitted.spec?.held && !submitted.spec?.beginTime) return;
  Object.assign(job, termsOf(submitted, nowMs));
  if (job.beginMs) jobs.early.add(job);
}

export function evolveHold(jobs: Jobs, job: Job, kind: JobEvent["kind"], actor: string, nowMs: number): void {
  if (kind.case === "jobHeld") {
    const [first = job] = membersOf(job);
    leaveHeap(first);
    first.kept = undefined;
    job.heldBy = actor;
    return;
  }
  if (kind.case === "jobReleased") job.heldBy = undefined;
  else {
    job.beginMs = undefined;
    jobs.early.delete(job);
  }
  // Its wait for room counts from now.
  accrue(job.account, nowMs);
  noteChange(job.set.queue, job.account);
  joinHeapIfReady(job);
}

/** `nextMs` is the earliest begin time that the events leave. */
export function beginDue({ early }: Jobs, nowMs: number): { events: Draft[]; nextMs: number } {
  const events: Draft[] = [];
  let nextMs = Number.POSITIVE_INFINITY;
  for (const { id, beginMs = 0 } of early) {
    if (beginMs <= nowMs && events.length < DUE_AT_ONCE)
      events.push(jobEvent(id, { case: "jobDue", value: {} }));
    else nextMs = Math.min(nextMs, beginMs);
  }
  return { events, nextMs };
}

export function holdsOf({ heldBy, beginMs }: Terms, owner: string): { kind: HoldKind; message: string }[] {
  const holds = [];
  if (heldBy === owner)
    holds.push({ kind: HoldKind.HELD, message: 'its owner holds it; "muster release" lets it go' });
  else if (heldBy !== undefined)
    holds.push({ kind: HoldKind.HELD_BY_OTHER, message: `${heldBy} holds it, and must release it` });
  if (beginMs)
    holds.push({
      kind: HoldKind.START_TIME,
      message: `it was asked not to start before ${new Date(beginMs).toISOString().replace(/\.\d+Z/, "Z")}`,
    });
  return holds;
}
