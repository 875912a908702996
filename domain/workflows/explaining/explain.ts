import { create } from "@bufbuild/protobuf";
import {
  type Explanation,
  ExplanationSchema,
  HoldKind,
  HoldSchema,
} from "../../../gen/muster/v1/explanation_pb.js";
import { dependencyHold } from "../../jobs/dependencies.js";
import { heapOf } from "../../jobs/ready-heaps.js";
import { arrayOf, gangOf, type Job, membersOf } from "../../jobs/state.js";
import { quoted } from "../../refusal.js";
import { plural } from "../../text.js";
import { reservationHold } from "../reserving/explain.js";
import { compareInQueue } from "../scheduling/fair-order.js";
import { unitOf } from "../scheduling/unit.js";
import type { State } from "../state.js";
import { assess, type Hold } from "./assess.js";

export function incompleteGang(id: string, present: number, size: number): Hold {
  return {
    kind: HoldKind.INCOMPLETE_GANG,
    message: `only ${present} of the ${size} jobs of gang ${quoted(id)} have been submitted`,
  };
}

export function arrayLimit(maxRunning: number): Hold {
  return {
    kind: HoldKind.ARRAY_LIMIT,
    message: `its array runs at most ${plural(maxRunning, "job")} at once`,
  };
}

function ownHolds(job: Job): Hold[] {
  const [gang, array] = [gangOf(job), arrayOf(job)];
  const holds: Hold[] = [];
  if (job.isAside)
    holds.push({
      kind: HoldKind.SET_ASIDE,
      message: '"muster dev --exit" runs only the files that it was given',
    });
  const dependent = membersOf(job).find(({ waitingFor }) => waitingFor > 0);
  const message = dependent && dependencyHold(dependent);
  if (message) holds.push({ kind: HoldKind.DEPENDENCY, message });
  if (gang && gang.members.length < gang.size)
    holds.push(incompleteGang(gang.id, gang.members.length, gang.size));
  if (array && array.running >= array.maxRunning) holds.push(arrayLimit(array.maxRunning));
  return holds;
}

/** Undefined unless the job is in its queue. */
export function explainWait(state: State, jobId: string, nowMs: number): Explanation | undefined {
  const job = state.jobs.byId.get(jobId);
  if (!job || job.run) return undefined;
  if (job.shape.pulled) {
    const message = "its cluster has its own scheduler, and has not yet accepted it";
    return create(ExplanationSchema, {
      summary: `It waits: ${message}.`,
      holds: [{ kind: HoldKind.PULL, message }],
    });
  }
  const [first = job] = membersOf(job);
  const heap = heapOf(first);
  const candidate = {
    unit: unitOf(state.jobs, job),
    place: first,
    heap: heap?.jobs[0] === first ? heap : undefined,
  };
  const { explanation } = assess(state, { ...candidate, holds: ownHolds(job) }, nowMs);
  const unready = reservationHold(state, job);
  // No node takes it meanwhile, which would say nothing more.
  if (unready) explanation.holds = [create(HoldSchema, unready)];
  const [hold] = explanation.holds;
  explanation.summary = hold ? `It waits: ${hold.message}.` : "It is about to be placed.";
  for (const { jobs: heap } of job.set.queue.heaps.values()) {
    explanation.readyJobs += heap.length;
    if (first.heapIndex < 0) continue;
    for (const other of heap) if (compareInQueue(state, other, first) <= 0) explanation.placeInQueue++;
  }
  return explanation;
}
