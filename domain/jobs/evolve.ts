import { create } from "@bufbuild/protobuf";
import type { JobEnded, JobEvent, JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import type { Capacity } from "../capacity/state.js";
import { breakGang, isSuccess, tellDependents, waitForDependencies } from "./dependencies.js";
import { evolveRun } from "./evolve-runs.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { putAside } from "./set-aside.js";
import { shapeOf } from "./shape.js";
import { arrayOf, type Gang, gangOf, type Job, type JobArray, type JobSet, type Jobs } from "./state.js";

export function evolveJobs(jobs: Jobs, capacity: Capacity, { jobId, kind }: JobEvent, actor: string): void {
  jobs.revision++;
  if (kind.case === "jobSubmitted") {
    admit(jobs, jobId, kind.value);
    return;
  }
  const job = jobs.byId.get(jobId);
  if (!job) throw new Error(`${kind.case} for job ${jobId}, which is not live`);
  switch (kind.case) {
    case "jobReprioritized":
      leaveHeap(job);
      job.priority = kind.value.priority;
      joinHeapIfReady(job);
      break;
    case "jobCancelRequested": {
      const message = `cancelled by ${actor}${kind.value.reason && `: ${kind.value.reason}`}`;
      job.fate = {
        state: JobState.CANCELLED,
        failure: create(FailureSchema, { cause: Cause.CANCELLED, message }),
      };
      leaveHeap(job);
      break;
    }
    case "jobSetAside":
      putAside(jobs, job);
      break;
    case "jobEnded":
      remove(jobs, job, kind.value);
      break;
    default:
      evolveRun(jobs, capacity, job, kind);
  }
}

function groupFor({ queue, arrays }: JobSet, { gang, array }: JobSpec): Gang | JobArray | undefined {
  if (gang && gang.size > 1) {
    const { id, size, uniformityLabel } = gang;
    const group = queue.gangs.get(id) ?? {
      ...{ id, size, uniformityLabel, members: [] },
      ...{ closed: false, broken: false, leaderStart: undefined },
    };
    queue.gangs.set(id, group);
    return group;
  }
  if (!array?.maxRunning) return undefined;
  const group = arrays.get(array.id) ?? {
    id: array.id,
    maxRunning: array.maxRunning,
    running: 0,
    members: 0,
  };
  arrays.set(array.id, group);
  group.members++;
  return group;
}

function admit(jobs: Jobs, id: string, submitted: JobSubmitted): void {
  const { spec, jobSet: name } = submitted;
  const queue = jobs.queues.get(submitted.queue);
  if (!queue || !spec || jobs.byId.has(id)) throw new Error(`job ${id} cannot join queue ${submitted.queue}`);
  const set = queue.sets.get(name) ?? { queue, name, jobs: new Set(), arrays: new Map(), waiters: new Map() };
  queue.sets.set(name, set);
  const shape = shapeOf(jobs.shapes, spec, submitted);
  if (shape.users++ === 0) jobs.shapes.set(shape.key, shape);
  const job: Job = {
    id,
    sequence: ++jobs.submissions,
    set,
    shape,
    group: groupFor(set, spec),
    priority: submitted.priority,
    heapIndex: -1,
    attempts: submitted.resubmission?.earlierAttempts ?? 0,
    failures: 0,
    losses: 0,
    waitingFor: 0,
    dependents: undefined,
    fate: undefined,
    run: undefined,
  };
  jobs.byId.set(id, job);
  set.jobs.add(job);
  gangOf(job)?.members.push(job);
  waitForDependencies(jobs, job, spec.after, job.sequence - 1 - submitted.siblingsBefore);
  joinHeapIfReady(job);
}

function remove(jobs: Jobs, job: Job, { state, failure }: JobEnded): void {
  const { set, shape } = job;
  // What it waited for may still point to it, and must not put it back in a heap.
  job.waitingFor = -1;
  leaveHeap(job);
  jobs.byId.delete(job.id);
  jobs.doomed.delete(job);
  set.jobs.delete(job);
  if (set.jobs.size === 0) set.queue.sets.delete(set.name);
  if (--shape.users === 0) jobs.shapes.delete(shape.key);

  const array = arrayOf(job);
  if (array && --array.members === 0) set.arrays.delete(array.id);
  const gang = gangOf(job);
  if (gang) {
    if (!isSuccess(state)) breakGang(jobs, gang, job, failure);
    gang.members.splice(gang.members.indexOf(job), 1);
    if (gang.members.length === 0) set.queue.gangs.delete(gang.id);
  }
  tellDependents(jobs, job, state);
}
