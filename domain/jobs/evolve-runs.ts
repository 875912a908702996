import { create } from "@bufbuild/protobuf";
import type { JobEvent, PodExited, RunEnded, RunLeased } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, type Failure, FailureSchema } from "../../gen/muster/v1/run_pb.js";
import { isOut, refit } from "../capacity/devices.js";
import { add, parseResources, subtract } from "../capacity/resources.js";
import { allocate, type Capacity, markOpened, nodeKey, release, touch } from "../capacity/state.js";
import { type Change, charge, expectedRunMs, refund, rememberRun } from "./accounts.js";
import { noteChange } from "./changes.js";
import { breakGang } from "./fates.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { allowanceFor, isLoss } from "./settle.js";
import { arrayOf, gangOf, type Job, type Jobs, type Run, type RunPod, spentOf } from "./state.js";
import { familyOf, noteExit, noteHeld } from "./suspicion.js";

const WARNED = "it ended after the warning of its time limit, so its work may be unfinished";

/** After any other failure, the job's next run prefers another node. */
const NOT_THE_NODES_FAULT = [Cause.DEADLINE, Cause.CANCELLED, Cause.PREEMPTED];
const MAX_FAILED_NODES = 4;

export function evolveRun(
  jobs: Jobs,
  capacity: Capacity,
  job: Job,
  kind: JobEvent["kind"],
  nowMs: number,
): void {
  if (kind.case === "runLeased") {
    lease(capacity, job, kind.value, nowMs);
    return;
  }
  const { run } = job;
  if (!run) throw new Error(`${kind.case} for job ${job.id}, which has no run`);
  switch (kind.case) {
    case "podAccepted":
      podOf(run, kind.value.pod).phase = "accepted";
      break;
    case "podStarted": {
      const pod = podOf(run, kind.value.pod);
      pod.phase = "started";
      pod.startMs = nowMs;
      touch(pod.node);
      // For a run that 0.1.0 placed, the agent chose.
      if (!pod.devices && kind.value.start?.gpus.length) {
        pod.devices = kind.value.start.gpus;
        noteHeld(run.family, pod, 1);
      }
      if (run.firstRank + kind.value.pod === 0) (gangOf(job) ?? run).leaderStart = kind.value.start;
      break;
    }
    case "podExited":
      exitPod(jobs, capacity, job, run, kind.value, nowMs);
      break;
    case "runIdleWarned":
      run.idleWarnedMs = nowMs;
      break;
    case "runStopRequested":
      if (kind.value.failure?.cause === Cause.REQUEUED) run.requeue = true;
      if (run.stopping) break;
      for (const { phase, node, requests } of run.pods) {
        if (phase === "exited") continue;
        if (job.shape.reservation === "") add(job.set.queue.stopping, requests);
        markOpened(node);
      }
      run.stopping = true;
      run.stopMs = nowMs;
      jobs.doomed.delete(job);
      fail(jobs, job, run, kind.value.failure);
      break;
    case "runSignalled":
      run.cutShort ??= kind.value.cutShort;
      break;
    case "runEnded":
      endRun(job, run, kind.value);
      break;
  }
}

function podOf(run: Run, index: number): RunPod {
  const pod = run.pods[index];
  if (!pod) throw new Error(`run ${run.id} has no pod ${index}`);
  return pod;
}

/** A reservation is charged for its nodes, so the jobs inside it are not. */
function chargePod(
  { set: { queue }, account, shape, run }: Job,
  pod: RunPod,
  change: Change,
  nowMs: number,
): void {
  if (shape.reservation !== "") return;
  charge(queue, account, shape.priorityClass, pod.requests, change, nowMs);
  if (run?.stopping) change(queue.stopping, pod.requests);
  noteChange(queue, account);
}

function lease(
  capacity: Capacity,
  job: Job,
  { runId, attempt, nodes, firstRank, worldSize, holdings, devices }: RunLeased,
  nowMs: number,
): void {
  leaveHeap(job);
  job.kept &&= undefined;
  const pods = job.shape.demands.map(({ requests }, pod): RunPod => {
    const name = nodes[pod];
    const node = name && capacity.nodes.get(nodeKey(name));
    if (!node || job.run) throw new Error(`pod ${pod} of job ${job.id} cannot be leased`);
    const holding = holdings[pod];
    const held = holding ? parseResources(holding.resources, "holdings") : requests;
    const ids = devices[pod]?.ids.length ? devices[pod].ids : undefined;
    return { jobId: job.id, pod, requests: held, devices: ids, node, startMs: nowMs, phase: "leased" };
  });
  const family = familyOf(job);
  for (const pod of pods) {
    noteHeld(family, pod, 1);
    allocate(pod.node, pod);
    chargePod(job, pod, add, nowMs);
  }
  job.attempts = attempt;
  job.run = {
    id: runId,
    firstRank,
    worldSize,
    pods,
    family,
    expectedMs: expectedRunMs(job.account),
    livePods: pods.length,
    failedPods: 0,
    stopping: false,
    stopMs: 0,
    failure: undefined,
    requeue: false,
    cutShort: undefined,
    loss: undefined,
    leaderStart: undefined,
  };
  const [array, gang] = [arrayOf(job), gangOf(job)];
  if (array) array.running++;
  if (gang) gang.closed = true;
}

function fail(jobs: Jobs, job: Job, run: Run, failure: Failure | undefined): void {
  run.failure ??= failure;
  const gang = gangOf(job);
  if (gang) breakGang(jobs, gang, job, run.failure);
}

/** Whether the job is an allocation whose first pod has ended, so that the others have nothing left to hold. */
export function isReleased({ shape, run }: Job): boolean {
  return shape.isAllocation && run?.pods[0]?.phase === "exited";
}

function exitPod(
  jobs: Jobs,
  capacity: Capacity,
  job: Job,
  run: Run,
  { pod: index, exit }: PodExited,
  nowMs: number,
): void {
  const pod = podOf(run, index);
  pod.phase = "exited";
  run.livePods--;
  release(pod.node, pod);
  if (pod.devices && pod.node.spec.devices.some((device) => isOut(pod.node, device)))
    refit(capacity, pod.node);
  noteExit(jobs, job, pod, exit, nowMs);
  chargePod(job, pod, subtract, nowMs);
  const { lateMs = 0, ranMs = 0 } = exit ?? {};
  if (lateMs > 0 && job.shape.reservation === "")
    for (const ledger of [job.set.queue, job.account]) refund(ledger, pod.requests, lateMs);
  const who = (): string => (run.worldSize > 1 ? `rank ${run.firstRank + index} on ${pod.node.name}: ` : "");
  // The first pod alone gives an allocation its result, unless another's node cut its steps short.
  const isSpare = index > 0 && isReleased(job);
  if (exit && isLoss(exit.cause) && !(isSpare && exit.cause === Cause.LOST))
    run.loss ??= create(FailureSchema, { cause: exit.cause, message: who() + exit.message, pod: index });
  if (isSpare) return;
  if (exit?.warned) run.cutShort ??= create(FailureSchema, { cause: Cause.DEADLINE, message: WARNED });
  // The other ranks go on after a clean exit, also a warned one: they may still be saving their state.
  if (!exit || exit.cause === Cause.UNSPECIFIED) {
    const isUnlimited = job.shape.demands[index]?.deadlineSeconds === 0 && job.shape.reservation === "";
    if (isUnlimited && run.livePods === 0 && !run.stopping)
      rememberRun(job.account, ranMs || Math.max(0, nowMs - lateMs - pod.startMs));
    return;
  }
  if (!run.failure && !NOT_THE_NODES_FAULT.includes(exit.cause))
    job.failedOn = [...(job.failedOn ?? []), pod.node.name].slice(-MAX_FAILED_NODES);
  run.failedPods++;
  // Many programs end with a code of their own after a warning, and their peers then fail without them.
  const earlier = exit.cause === Cause.EXIT_CODE ? run.cutShort : undefined;
  const message = `${earlier ? `${earlier.message}: ` : ""}${who()}${exit.message}`;
  fail(jobs, job, run, create(FailureSchema, { cause: earlier?.cause ?? exit.cause, message, pod: index }));
}

function endRun(job: Job, run: Run, { failure, requeued }: RunEnded): void {
  job.run = undefined;
  const array = arrayOf(job);
  if (array) array.running--;
  if (!requeued || !failure) return;
  const used = run.requeue ? undefined : allowanceFor(job, failure.cause);
  if (used) job.spent = { ...job.spent, [used]: spentOf(job, used) + 1 };
  joinHeapIfReady(job);
}
