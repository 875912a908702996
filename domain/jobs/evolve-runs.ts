import { create } from "@bufbuild/protobuf";
import type { JobEvent, PodExited, RunEnded, RunLeased } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, type Failure, FailureSchema } from "../../gen/muster/v1/run_pb.js";
import { add, type Resources, subtract, type Tally } from "../capacity/resources.js";
import { allocate, type Capacity, nodeKey, release } from "../capacity/state.js";
import { breakGang } from "./fates.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { allowanceFor } from "./settle.js";
import { arrayOf, gangOf, type Job, type Jobs, type Run, type RunPod } from "./state.js";

const WARNED = "it ended after the warning of its time limit, so its work may be unfinished";

export function evolveRun(jobs: Jobs, capacity: Capacity, job: Job, kind: JobEvent["kind"]): void {
  if (kind.case === "runLeased") {
    lease(capacity, job, kind.value);
    return;
  }
  const { run } = job;
  if (!run) throw new Error(`${kind.case} for job ${job.id}, which has no run`);
  switch (kind.case) {
    case "podAccepted":
      podOf(run, kind.value.pod).phase = "accepted";
      break;
    case "podStarted":
      podOf(run, kind.value.pod).phase = "started";
      if (run.firstRank + kind.value.pod === 0) (gangOf(job) ?? run).leaderStart = kind.value.start;
      break;
    case "podExited":
      exitPod(jobs, capacity, job, run, kind.value);
      break;
    case "runStopRequested":
      if (kind.value.failure?.cause === Cause.REQUEUED) run.requeue = true;
      if (run.stopping) break;
      run.stopping = true;
      jobs.doomed.delete(job);
      for (const pod of run.pods) if (pod.phase !== "exited") charge(job, pod.requests, add, ["stopping"]);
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

type Change = (tally: Tally, resources: Resources) => void;

function charge(
  { set: { queue }, shape }: Job,
  amount: Resources,
  change: Change,
  as: ("held" | "stopping")[],
): void {
  // A reservation is charged for its nodes, so the jobs inside it are not.
  if (shape.reservation !== "") return;
  for (const tally of as) change(queue[tally], amount);
  if (!as.includes("held")) return;
  const ofClass = queue.heldByClass.get(shape.priorityClass) ?? new Map();
  change(ofClass, amount);
  if (ofClass.size === 0) queue.heldByClass.delete(shape.priorityClass);
  else queue.heldByClass.set(shape.priorityClass, ofClass);
}

function lease(
  capacity: Capacity,
  job: Job,
  { runId, attempt, nodes, firstRank, worldSize }: RunLeased,
): void {
  leaveHeap(job);
  const pods = job.shape.demands.map(({ requests }, pod): RunPod => {
    const name = nodes[pod];
    const node = name && capacity.nodes.get(nodeKey(name));
    if (!node || job.run) throw new Error(`pod ${pod} of job ${job.id} cannot be leased`);
    return { jobId: job.id, pod, requests, node, phase: "leased" };
  });
  for (const pod of pods) allocate(pod.node, pod);
  charge(job, job.shape.total, add, ["held"]);
  job.attempts = attempt;
  job.run = {
    id: runId,
    firstRank,
    worldSize,
    pods,
    livePods: pods.length,
    failedPods: 0,
    stopping: false,
    failure: undefined,
    requeue: false,
    cutShort: undefined,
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

function exitPod(jobs: Jobs, capacity: Capacity, job: Job, run: Run, { pod: index, exit }: PodExited): void {
  const pod = podOf(run, index);
  pod.phase = "exited";
  run.livePods--;
  release(capacity, pod.node, pod);
  charge(job, pod.requests, subtract, run.stopping ? ["held", "stopping"] : ["held"]);
  if (exit?.warned) run.cutShort ??= create(FailureSchema, { cause: Cause.DEADLINE, message: WARNED });
  // The other ranks go on after a clean exit, also a warned one: they may still be saving their state.
  if (!exit || exit.cause === Cause.UNSPECIFIED) return;
  run.failedPods++;
  const who = run.worldSize > 1 ? `rank ${run.firstRank + index} on ${pod.node.name}: ` : "";
  // Many programs end with a code of their own after a warning, and their peers then fail without them.
  const earlier = exit.cause === Cause.EXIT_CODE ? run.cutShort : undefined;
  const message = `${earlier ? `${earlier.message}: ` : ""}${who}${exit.message}`;
  fail(jobs, job, run, create(FailureSchema, { cause: earlier?.cause ?? exit.cause, message, pod: index }));
}

function endRun(job: Job, run: Run, { failure, requeued }: RunEnded): void {
  job.run = undefined;
  const array = arrayOf(job);
  if (array) array.running--;
  if (!requeued || !failure) return;
  const used = run.requeue ? undefined : allowanceFor(job, failure.cause);
  if (used) job[used]++;
  joinHeapIfReady(job);
}
