// Commands on a job's run: queueing it again, giving it more time, and signalling it.

import { timestampMs } from "@bufbuild/protobuf/wkt";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Draft } from "../decision.js";
import { invalid, Refusal } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { jobEvent } from "./events.js";
import { checkTimeLimit } from "./limits.js";
import { checkSignal } from "./signals.js";
import { gangOf, type Job, type RunPod } from "./state.js";
import type { Steering } from "./steer.js";

const MAX_SECONDS = 2 ** 32 - 1;

/** A program that exits 0 after one of these has left its work, as it does after a warning. */
const LEAVING_SIGNALS = ["SIGTERM", "SIGINT", "SIGQUIT"];

export function livePodsOf({ run }: Job): RunPod[] {
  return run?.pods.filter(({ phase }) => phase !== "exited") ?? [];
}

/** How long ago a run was stopped: on request, or by its agents at the time limit. */
export function stoppedAgoMs(job: Job, nowMs: number): number | undefined {
  const times = livePodsOf(job).flatMap(({ pod, phase, startMs }) => {
    const limitMs = (job.shape.demands[pod]?.deadlineSeconds || Infinity) * 1000;
    return phase === "started" ? Math.min(startMs + limitMs, job.run?.stopMs || Infinity) : [];
  });
  const lastMs = Math.max(...times);
  return times.length > 0 && lastMs <= nowMs ? nowMs - lastMs : undefined;
}

/** Records a pod's exit without its agent's word. */
export function writeOff(
  { id, run }: Job,
  pod: number,
  exit: { cause: Cause; message: string; unconfirmed?: boolean },
): Draft {
  return jobEvent(id, { case: "podExited", value: { runId: run?.id, pod, exit } });
}

/** Stops the run and queues the job again. The caller vouches that its pods on silent nodes are gone. */
export function requeue(reason: string): Steering {
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  return {
    verb: "preempt",
    name: "requeue",
    applies: ({ run }) => run !== undefined,
    check(job) {
      if (gangOf(job) && !job.fate)
        throw new Refusal(
          "wrong-state",
          `job ${job.id} is in a gang of several jobs, which runs once: cancel it, then retry them all`,
        );
    },
    eventFor(job, { user }) {
      const { id, run, fate } = job;
      if (!run) return undefined;
      const failure = { cause: Cause.REQUEUED, message: `requeued by ${user}${reason && `: ${reason}`}` };
      const exit = { cause: Cause.LOST, message: `${user} gave it up while its node was out of contact` };
      return [
        ...(run.requeue || fate
          ? []
          : [jobEvent(id, { case: "runStopRequested", value: { runId: run.id, failure } })]),
        ...livePodsOf(job).flatMap(({ node, pod }) => (node.agent.heard ? [] : writeOff(job, pod, exit))),
      ];
    },
  };
}

function limitOf({ shape }: Job): number {
  return Math.max(0, ...shape.demands.map(({ deadlineSeconds }) => deadlineSeconds));
}

/** Raises the time limit to `seconds`, or `by` that many. */
export function extend(seconds: number, by: boolean, nowMs: number): Steering {
  if (seconds === 0) throw invalid("seconds", "is required");
  const wanted = (job: Job): number => Math.min(seconds + (by ? limitOf(job) : 0), MAX_SECONDS);
  return {
    verb: "reprioritize",
    name: "extend",
    newLimitOf: wanted,
    applies: ({ fate }) => !fate,
    check(job) {
      const refuse = (why: string): never => {
        throw new Refusal("wrong-state", `job ${job.id} ${why}`);
      };
      const limit = limitOf(job);
      if (limit === 0) refuse("has no time limit");
      if (wanted(job) < limit)
        refuse(
          `already has a longer limit, of ${limit} s; to add to it, write the time with a plus, as in +2h`,
        );
      checkTimeLimit(job.set.queue.config, wanted(job), "seconds");
      if (job.run?.stopping) refuse("is already being stopped");
      for (const { node } of livePodsOf(job)) {
        const { executor, leaveTime } = node.spec;
        if (executor === "kubernetes") refuse("runs on Kubernetes, which cannot lengthen a pod's deadline");
        if (leaveTime && nowMs + (wanted(job) - limit) * 1000 > timestampMs(leaveTime))
          refuse(`runs on node ${node.name}, whose agent leaves before then`);
      }
    },
    eventFor: (job) =>
      wanted(job) === limitOf(job)
        ? undefined
        : jobEvent(job.id, { case: "jobTimeLimitSet", value: { seconds: wanted(job) } }),
  };
}

/** Records a signal, which the caller then has the agents send. */
export function signal(name: string): Steering {
  checkSignal(name, "signal");
  return {
    verb: "cancel",
    name: "signal",
    applies: (job) => livePodsOf(job).some(({ phase }) => phase === "started"),
    check(job) {
      for (const { node } of livePodsOf(job)) {
        if (node.spec.executor === "kubernetes")
          throw new Refusal("wrong-state", `job ${job.id} runs on Kubernetes, whose API cannot signal a pod`);
        if (!node.agent.heard)
          throw new Refusal(
            "wrong-state",
            `job ${job.id} runs on node ${node.name}, which is out of contact`,
          );
      }
    },
    eventFor({ id, run, shape }, { user }) {
      const cause =
        name === shape.warning ? Cause.DEADLINE : LEAVING_SIGNALS.includes(name) && Cause.CANCELLED;
      const message = `it ended after ${user} sent it ${name}, so its work may be unfinished`;
      const value = { runId: run?.id, signal: name, cutShort: cause ? { cause, message } : undefined };
      return run && jobEvent(id, { case: "runSignalled", value });
    },
  };
}
