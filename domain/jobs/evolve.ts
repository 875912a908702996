import { create } from "@bufbuild/protobuf";
import type { JobEnded, JobEvent, JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import { type Capacity, markOpened, nodeKey } from "../capacity/state.js";
import { accountOf, accrue } from "./accounts.js";
import { noteChange } from "./changes.js";
import { tellDependents, tellOfStart, waitForDependencies } from "./dependencies.js";
import { evolveRun } from "./evolve-runs.js";
import { breakGang } from "./fates.js";
import { evolveHold, holdFromStart } from "./holding.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { putAside } from "./set-aside.js";
import { type Shape, shapeOf, withTimeLimit } from "./shape.js";
import { noteAdmitted } from "./staging.js";
import {
  arrayOf,
  findGang,
  type Gang,
  gangOf,
  type Job,
  type JobArray,
  type JobSet,
  type Jobs,
  ownedKey,
} from "./state.js";
import { defer, leaveFamily } from "./suspicion.js";

export function evolveJobs(
  jobs: Jobs,
  capacity: Capacity,
  { jobId, kind }: JobEvent,
  actor: string,
  nowMs: number,
): void {
  if (kind.case === "sessionOpened" || kind.case === "noticeClosed" || kind.case === "stepRecorded") return;
  if (kind.case === "jobSubmitted") {
    admit(jobs, jobId, kind.value, nowMs);
    return;
  }
  const job = jobs.byId.get(jobId);
  if (!job) throw new Error(`${kind.case} for job ${jobId}, which is not live`);
  switch (kind.case) {
    case "jobReprioritized":
      leaveHeap(job);
      job.priority = kind.value.priority;
      if (job.kept?.nodes.length === 0) job.kept = undefined;
      joinHeapIfReady(job);
      break;
    case "roomKept":
      leaveHeap(job);
      job.kept = {
        serial: job.kept?.serial ?? ++jobs.keeps,
        nodes: kind.value.nodes.flatMap((name) => capacity.nodes.get(nodeKey(name)) ?? []),
      };
      joinHeapIfReady(job);
      break;
    case "jobTimeLimitSet": {
      const { shape } = job;
      leaveFamily(jobs, job);
      leaveHeap(job);
      job.shape = share(jobs, withTimeLimit(jobs.shapes, shape, kind.value.seconds));
      unshare(jobs, shape);
      for (const { node } of job.run?.pods ?? []) markOpened(node);
      joinHeapIfReady(job);
      break;
    }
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
    case "jobHeld":
    case "jobReleased":
    case "jobDue":
      evolveHold(jobs, job, kind, actor, nowMs);
      break;
    case "runDeferred":
      defer(jobs, job);
      break;
    case "jobEnded":
      remove(jobs, job, kind.value);
      break;
    default:
      evolveRun(jobs, capacity, job, kind, nowMs);
      if (kind.case === "podStarted") tellOfStart(jobs, job);
  }
}

function share({ shapes }: Jobs, shape: Shape): Shape {
  if (shape.users++ === 0) shapes.set(shape.key, shape);
  return shape;
}

function unshare({ shapes }: Jobs, shape: Shape): void {
  if (--shape.users === 0) shapes.delete(shape.key);
}

function groupFor(
  { queue, arrays }: JobSet,
  { spec, owner, ownGang }: JobSubmitted,
): Gang | JobArray | undefined {
  const [gang, array] = [spec?.gang, spec?.array];
  if (gang && gang.size > 1) {
    const { id, size, uniformityLabel } = gang;
    const group = (ownGang ? findGang(queue, owner, id) : queue.gangs.get(id)) ?? {
      ...{ id, key: ownGang ? ownedKey(owner, id) : id, size, uniformityLabel, members: [] },
      ...{ closed: false, broken: false, leaderStart: undefined },
    };
    queue.gangs.set(group.key, group);
    return group;
  }
  if (!array?.maxRunning) return undefined;
  const id = ownedKey(owner, array.id);
  const group = arrays.get(id) ?? {
    id,
    maxRunning: array.maxRunning,
    running: 0,
    members: 0,
  };
  arrays.set(id, group);
  group.members++;
  return group;
}

function admit(jobs: Jobs, id: string, submitted: JobSubmitted, nowMs: number): void {
  const { spec, jobSet: name } = submitted;
  const queue = jobs.queues.get(submitted.queue);
  if (!queue || !spec || jobs.byId.has(id)) throw new Error(`job ${id} cannot join queue ${submitted.queue}`);
  const set = queue.sets.get(name) ?? { queue, name, jobs: new Set(), arrays: new Map(), awaited: new Map() };
  queue.sets.set(name, set);
  const shape = share(jobs, shapeOf(jobs.shapes, spec, submitted));
  if (!submitted.resubmission && !submitted.number) jobs.lastNumber++;
  const account = accountOf(queue, shape.owner);
  accrue(account, nowMs);
  noteChange(queue, account);
  const job: Job = {
    id,
    sequence: ++jobs.submissions,
    set,
    account,
    shape,
    group: groupFor(set, submitted),
    priority: submitted.priority,
    heapIndex: -1,
    readyMs: nowMs,
    attempts: submitted.resubmission?.earlierAttempts ?? 0,
    waitingFor: 0,
    run: undefined,
  };
  jobs.byId.set(id, job);
  set.jobs.add(job);
  gangOf(job)?.members.push(job);
  holdFromStart(jobs, job, submitted, nowMs);
  waitForDependencies(jobs, job, submitted);
  joinHeapIfReady(job);
  if (jobs.staged.size > 0) noteAdmitted(jobs, job, submitted);
}

function remove(jobs: Jobs, job: Job, ended: JobEnded): void {
  const { set, shape } = job;
  // What it waited for may still point to it, and must not put it back in a heap.
  job.waitingFor = -1;
  leaveFamily(jobs, job);
  leaveHeap(job);
  jobs.byId.delete(job.id);
  jobs.doomed.delete(job);
  if (job.beginMs) jobs.early.delete(job);
  set.jobs.delete(job);
  if (set.jobs.size === 0) set.queue.sets.delete(set.name);
  unshare(jobs, shape);

  const array = arrayOf(job);
  if (array && --array.members === 0) set.arrays.delete(array.id);
  const gang = gangOf(job);
  if (gang) {
    if (ended.state !== JobState.SUCCEEDED) breakGang(jobs, gang, job, ended.failure);
    gang.members.splice(gang.members.indexOf(job), 1);
    if (gang.members.length === 0) set.queue.gangs.delete(gang.key);
  }
  tellDependents(jobs, job, ended);
}
